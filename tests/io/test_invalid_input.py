"""An ambiguous or invalid file raises an error that names the cause."""

import inspect

import pandas as pd
import pytest

from epicurves.core import panel as panel_module
from epicurves.core.errors import InputError
from epicurves.data.settings import CountsFile, CovariatesFile
from epicurves.io import delimited_text
from epicurves.io.readers import read_covariates, read_panel
from tests.io.samples import EXPECTED, SAMPLE_CSV, format_sample


def test_workbook_with_two_tables_requires_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        EXPECTED.assign(cases=0).to_excel(workbook, sheet_name="draft", index=False)
        EXPECTED.to_excel(workbook, sheet_name="final", index=False)
    with pytest.raises(InputError, match=r"draft, final.*`sheet`"):
        read_panel(tmp_path / "book.xlsx")
    pd.testing.assert_frame_equal(read_panel(tmp_path / "book.xlsx", sheet="final"), EXPECTED)


AMBIGUOUS_FILES = [
    (
        format_sample(date_format="%d/%m/%Y").split("01,13/")[0],
        "09 March 2020 or 03 September 2020",
        {"date_order": "dmy"},
    ),
    (
        format_sample(";", format_number=lambda n: f"{n:,.0f}".replace(",", ".")),
        "'.*' in column 'cases'",
        {"decimal": ","},
    ),
    (SAMPLE_CSV.replace("NA", "Zürich").encode("cp1252"), "not utf-8 text", {"encoding": "cp1252"}),
    (SAMPLE_CSV.encode("utf-16"), "not utf-8 text", {"encoding": "utf-16"}),
    (
        SAMPLE_CSV.replace(",9\n", ",pending\n"),
        "line 14, column 'cases': 'pending'",
        {"missing": ["pending"]},
    ),
    (SAMPLE_CSV.replace(",9\n", ",about 9%\n"), "'about 9%' is not a number", {"missing": ["about 9%"]}),
    (
        EXPECTED.rename(columns={"date": "onset"}).assign(seen=EXPECTED["date"]).to_csv(),
        "onset, seen",
        {"date": "onset"},
    ),
]


@pytest.mark.parametrize(
    ("content", "cause", "answer"), AMBIGUOUS_FILES, ids=[str(case[2]) for case in AMBIGUOUS_FILES]
)
def test_ambiguity_names_the_setting_that_resolves_it(read_content, content, cause, answer):
    with pytest.raises(InputError, match=rf"cases\.csv: .*{cause}.*`{next(iter(answer))}"):
        read_content(content)
    pd.testing.assert_frame_equal(read_content(content, cumulative=False, **answer).head(4), EXPECTED.head(4))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("region,date,cases\n", "no rows"),
        ("just some words\n", "no table"),
        (
            SAMPLE_CSV.replace("01,2020-03-10", "01,2020-02-30"),
            "line 3, column 'date': '2020-02-30' is not a date",
        ),
        (SAMPLE_CSV.replace("01,2020-03-10", "01,"), "line 3, column 'date': the date is blank"),
        (SAMPLE_CSV.replace("01,2020-03-10", ",2020-03-10"), "line 3, column 'region': the region is blank"),
        (SAMPLE_CSV.replace("1500", "1,500"), "line 4 has more cells"),
        (SAMPLE_CSV.replace("1500", "inf"), "line 4, column 'cases': 'inf' is not a number"),
        (SAMPLE_CSV.replace("1500", "1e999"), "line 4, column 'cases': the number is infinite"),
        (
            SAMPLE_CSV.replace("1500", '"1,5"').replace("900", "9.5"),
            "'1,5' is not a number with the decimal mark",
        ),
        (SAMPLE_CSV.replace("region,", "cases,"), "several columns are called cases"),
        ("region,cases\nA,1\n", "holds dates. Name it with `date`"),
        ("region,date\nA,2020-01-01\n", "holds counts"),
        ("date,new_cases\n2020-01-01,5\n2020-04-01,1\n2020-07-01,4\n", "must be daily, weekly or monthly"),
        ("period,new_cases\n202001,5\n202002,1\n", "could be a month or a week"),
        ("date,new_cases\nJan-01,5\nJan-02,1\n", "has no year"),
    ],
)
def test_invalid_file_error_names_line_and_column(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@pytest.mark.parametrize("name", ["fake.xlsx", "fake.parquet", "fake.csv.gz", "fake.zip"])
def test_content_that_does_not_match_the_suffix_is_rejected(read_content, name):
    with pytest.raises(InputError, match=name):
        read_content(SAMPLE_CSV, name)


def test_missing_file_and_invalid_settings_are_named(read_content, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: there is no such file"):
        read_panel(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Did you mean 'date_order'"):
        CountsFile.parse({"file": "cases.csv", "dateorder": "dmy"})
    with pytest.raises(TypeError, match="dateorder"):
        read_content(SAMPLE_CSV, dateorder="dmy")
    with pytest.raises(InputError, match=r"measures: there is no column 'case'\. Did you mean 'cases'"):
        read_content(SAMPLE_CSV, measures=["case"])
    with pytest.raises(InputError, match="put quotes around names and codes"):
        read_content(SAMPLE_CSV, where={"region": 1})


def test_input_over_the_size_limits_is_rejected(read_content, monkeypatch, tmp_path):
    monkeypatch.setattr(panel_module, "MAX_CELL_COUNT", 15)
    with pytest.raises(InputError, match="2 regions from 2020-03-09 to 2020-03-16 are over the limit"):
        read_content(SAMPLE_CSV)
    monkeypatch.setattr(delimited_text, "MAX_ROW_COUNT", 15)
    for content, name in [(SAMPLE_CSV, "cases.csv"), (EXPECTED.to_parquet(), "cases.parquet")]:
        with pytest.raises(InputError, match="over the limit of 15 rows"):
            read_content(content, name)


@pytest.mark.parametrize(("reader", "model"), [(read_panel, CountsFile), (read_covariates, CovariatesFile)])
def test_every_file_setting_is_a_documented_keyword_with_the_same_default(reader, model):
    parameters = inspect.signature(reader).parameters
    for name in model.model_fields.keys() - {"file", "source", "url"}:
        assert f"{name} : " in reader.__doc__
        default, expected = parameters[name].default, model.model_fields[name].default
        assert default == expected or not (default or expected)
