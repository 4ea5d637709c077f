"""Variants of the file format, separator, date format and number format give the same table."""

import gzip
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pytest

from epicurves.core.errors import InputError
from epicurves.io.readers import read_panel
from tests.io.samples import EXPECTED, SAMPLE_CSV, WIDE_SAMPLE, format_sample

VARIANTS = {
    "plain": SAMPLE_CSV,
    "byte-order mark": "\ufeff" + SAMPLE_CSV,
    "windows": SAMPLE_CSV.replace("\n", "\r\n"),
    "old mac": SAMPLE_CSV.replace("\n", "\r"),
    "tabs": format_sample("\t"),
    "bars": format_sample("|"),
    "decimal commas": format_sample(
        ";", "%d.%m.%Y", lambda n: f"{n:,.1f}".translate(str.maketrans(",.", ".,"))
    ),
    "thousands": format_sample(format_number=lambda n: f"{n:,.0f}"),
    "thin spaces": format_sample(";", format_number=lambda n: f"{n:,.0f}".replace(",", "\u202f")),
    "titles": "Cases, by region\nRegion:,all\n\n" + SAMPLE_CSV,
    "titles with semicolons": "sep=;\nCases, daily;;\n;;\n" + format_sample(";"),
    "empty rows": SAMPLE_CSV.replace("\nNA", "\n\n,,\nNA") + "\n\n",
    "footnotes": SAMPLE_CSV + "\nSource: a health office\n",
    "line of sums": SAMPLE_CSV + "Total,,7419\n",
    "repeated header": SAMPLE_CSV.replace("NA,2020-03-09", "region,date,cases\nNA,2020-03-09"),
    "index column": EXPECTED.to_csv(),
    "trailing separators": SAMPLE_CSV.replace("\n", ",,\n"),
    "empty first column": "," + SAMPLE_CSV.replace("\n", "\n,"),
    "padding": SAMPLE_CSV.replace(",", " , "),
    "other names": SAMPLE_CSV.replace("region,date,cases", "STATE,Report Date,New Cases"),
    "unknown names": SAMPLE_CSV.replace("region,date", "district,Meldetag"),
    "one region in three spellings": SAMPLE_CSV.replace("NA,2020-03-10", "na,2020-03-10").replace(
        "NA,2020-03-11", "N.A.,2020-03-11"
    ),
    "units": SAMPLE_CSV.replace("cases\n", "cases\nname,yyyy-mm-dd,per day\n"),
    "units of one column": SAMPLE_CSV.replace("cases\n", "cases\n,,persons\n"),
    "exponents": WIDE_SAMPLE.T.replace(1500, "1.500E+03").to_csv(),
    "guarded codes": SAMPLE_CSV.replace("\n01,", '\n"=""01""",'),
    "reversed": EXPECTED.iloc[::-1, ::-1].to_csv(index=False),
    "column per region": WIDE_SAMPLE.to_csv(),
    "column per date": WIDE_SAMPLE.T.to_csv(),
    "column per date from R": WIDE_SAMPLE.T.rename(columns=lambda day: f"X{day:%m.%d.%y}")
    .rename_axis(None)
    .to_csv(),
} | {
    date_format: format_sample(date_format=date_format)
    for date_format in [
        "%m/%d/%Y",
        "%d/%m/%y",
        "%y-%m-%d",
        "%Y%m%d",
        "%Y/%m/%d",
        "%d-%b-%y",
        "%b %d, %Y",
        "%A, %d %B %Y",
        "%d%b%Y",
        "%Y-%m-%dT23:30:00-05:00",
        "%m/%d/%Y 12:00:00 AM",
    ]
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_every_csv_variant_gives_the_expected_table(read_content, content):
    pd.testing.assert_frame_equal(read_content(content), EXPECTED)


def test_full_width_digits_and_signs_are_parsed(read_content):
    pd.testing.assert_frame_equal(
        read_content(SAMPLE_CSV.replace(",30\n", ",－３０\n")), EXPECTED.replace(30.0, -30.0)
    )


def test_workbooks_parquet_and_archives_give_the_expected_table(read_content, tmp_path):
    EXPECTED.to_excel(tmp_path / "long.xlsx", index=False, startrow=2, startcol=1)
    EXPECTED.set_index(["region", "date"]).to_excel(tmp_path / "merged.xlsx")
    WIDE_SAMPLE.T.to_excel(tmp_path / "cases.xlsx")
    EXPECTED.set_index(["date", "region"]).to_parquet(tmp_path / "indexed.parquet")
    EXPECTED.assign(date=EXPECTED["date"].dt.tz_localize("Asia/Tokyo")).iloc[::-1].to_parquet(
        tmp_path / "zoned.parquet"
    )
    for name in ("long.xlsx", "merged.xlsx", "cases.xlsx", "indexed.parquet", "zoned.parquet"):
        pd.testing.assert_frame_equal(read_panel(tmp_path / name), EXPECTED)
    pd.testing.assert_frame_equal(read_content(gzip.compress(SAMPLE_CSV.encode()), "cases.csv.gz"), EXPECTED)
    with zipfile.ZipFile(tmp_path / "cases.zip", "w") as archive:
        archive.writestr("data/cases.csv", SAMPLE_CSV)
        archive.writestr("__MACOSX/data/._cases.csv", "")
    pd.testing.assert_frame_equal(read_panel(tmp_path / "cases.zip"), EXPECTED)
    serials = EXPECTED.assign(date=(EXPECTED["date"] - pd.Timestamp("1899-12-30")).dt.days)
    pd.testing.assert_frame_equal(read_content(serials.to_csv(index=False)), EXPECTED)


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "-", "*", ">100", "Suppressed", "#DIV/0!"])
def test_blank_or_unbounded_suppressed_cell_is_nan(read_content, cell):
    panel = read_content(SAMPLE_CSV.replace(",30\n", f",{cell}\n"))
    pd.testing.assert_frame_equal(panel, EXPECTED.replace(30.0, np.nan))


def test_absent_row_is_nan(read_content):
    pd.testing.assert_frame_equal(
        read_content(SAMPLE_CSV.replace("01,2020-03-12,30\n", "")), EXPECTED.replace(30.0, np.nan)
    )


@pytest.mark.parametrize(
    ("header", "weeks", "first_week_end"),
    [
        ("week", ["2020-W52", "2020-W53", "2021-W01"], "2020-12-27"),
        ("epiweek", ["201452", "201453", "201501"], "2014-12-27"),
        ("MMWR Year,MMWR Week", ["2020,52", "2020,53", "2021,1"], "2020-12-26"),
        ("iso_year,iso_week", ["2015,52", "2015,53", "2016,1"], "2015-12-27"),
    ],
)
def test_numbered_weeks_include_week_53(read_content, header, weeks, first_week_end):
    rows = [f"{week},{count}" for week, count in zip(weeks, (4, 9, 2), strict=True)]
    panel = read_content("\n".join([f"{header},cases", *rows]))
    assert panel["date"].tolist() == pd.date_range(first_week_end, periods=3, freq="7D").tolist()
    assert panel["cases"].tolist() == [4, 9, 2]


def test_unspecified_week_system_is_ambiguous(read_content):
    content = "year,week,new_cases\n2015,52,4\n2015,53,9\n"
    with pytest.raises(InputError, match="Set `weeks` to mmwr or iso"):
        read_content(content.replace("2015", "2020"))  # both systems have a week 53 in 2020
    with pytest.raises(InputError, match=r"line 3.*'2015-53' is not an MMWR week"):
        read_content(content, weeks="mmwr")
    assert read_content(content)["date"].iloc[-1].date() == date.fromisocalendar(2015, 53, 7)


def test_weekly_report_on_another_weekday_is_aligned(read_content):
    saturdays = pd.date_range("2020-10-31", periods=10, freq="7D")
    content = pd.DataFrame({"date": saturdays, "new_cases": range(10)}).to_csv(index=False)
    assert read_content(content.replace("2020-12-26", "2020-12-28"))["date"].tolist() == saturdays.tolist()
