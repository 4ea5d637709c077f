"""Health departments' conventions: column names, calendars and data entry errors."""

import numpy as np
import pandas as pd
import pytest

from epicurves.core.errors import InputError
from epicurves.io import delimited_text
from epicurves.io.readers import read_covariates

SATURDAYS = ["2020-12-26", "2021-01-02", "2021-01-09", "2021-01-16"]
COUNTS = [5, 9, 4, 7]


def format_csv(header, row="{date},{region},{count}", dates=SATURDAYS, regions=("01", "02")):
    rows = [
        row.format(date=date, region=region, count=count + 10 * number, large_count=40 * count)
        for number, region in enumerate(regions)
        for date, count in zip(dates, COUNTS, strict=True)
    ]
    return "\n".join([header, *rows, ""])


EQUIVALENT_FILES = {
    "areas within a state": format_csv("date,state,LGA,cases", "{date},Kano,{region},{count}"),
    "areas within a country": format_csv("date,country,Health Zone,cases", "{date},DRC,{region},{count}"),
    "codes under an unknown name": format_csv("date,ags,cases"),
    "codes called area": format_csv("date,area,cases"),
    "the day of the export": format_csv(
        "report_date,region,cases,updated", "{date},{region},{count},2021-03-01"
    ),
    "a date and its week": format_csv(
        "truth_date,year_week,region,cases", dates=[f"{day},{pd.Timestamp(day):%G-W%V}" for day in SATURDAYS]
    ),
    "dashes for units": format_csv("date,region,cases\n,,-"),
    "beds": format_csv("date,region,icu_beds,cases", "{date},{region},{large_count},{count}"),
    "a source below": format_csv("date,region,cases") + "\nSource: Ministry of Health, 2021\n",
    "a line of tags": format_csv("date,region,cases\n#date,#adm1+name,#affected+infected"),
    "weeks in words": format_csv(
        "Current MMWR Year,MMWR WEEK,region,cases",
        dates=["2020,Week 52", "2020,Week 53", "2021,Week 1", "2021,Week 2"],
    ),
    "ISO weekdays": format_csv(
        "week,region,cases", dates=["2020-W52-6", "2020-W53-6", "2021-W01-6", "2021-W02-6"]
    ),
    "periods": format_csv("week,region,cases", dates=[f"{pd.Period(day, 'W-SAT')}" for day in SATURDAYS]),
    "SAS": format_csv(
        "date,region,cases", dates=[f"{pd.Timestamp(day):%d%b%Y}:00:00:00" for day in SATURDAYS]
    ),
}


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_files_give_the_same_table(read_content, content):
    panel = read_content(content)
    assert list(panel) == ["region", "date", "cases"]
    assert panel["region"].tolist() == ["01"] * 4 + ["02"] * 4
    assert panel["date"].dt.strftime("%F").tolist() == SATURDAYS * 2
    assert panel["cases"].tolist() == [5, 9, 4, 7, 15, 19, 14, 17]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_csv("").lstrip(), r"starts with a date \(2020-12-26\)"),
        (
            format_csv("date,region,cases").replace("2021-01-09,01", "2012-01-09,01"),
            "2012-01-09 is 3,274 days from",
        ),
        (format_csv("date,region,cases").replace(",4\n", ",-999\n"), r"line 4.*Set `missing: \[-999\]`"),
        (format_csv("week,region,cases", dates=[1, 2, 3, 4]), "weeks in 'week' have no year"),
        ("date,cases\n2021-01-01,<5\n2021-01-02,12*\n", r"line 3, column 'cases': '12\*'"),
    ],
)
def test_data_entry_error_is_reported(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_missing_value_code_is_not_a_temperature(read_content):
    content = "date,temperature\n2021-01-01,-12.5\n2021-01-02,-9999\n"
    np.testing.assert_array_equal(
        read_content(content, reader=read_covariates)["temperature"], [-12.5, np.nan]
    )
    with pytest.raises(InputError, match="-9999 looks like a code"):
        read_content(content.replace("temperature", "mobility"), reader=read_covariates)
    np.testing.assert_array_equal(
        read_content(content, reader=read_covariates, missing=-9999)["temperature"], [-12.5, np.nan]
    )


def test_numeric_column_called_ward_is_a_region(read_content):
    panel = read_content(
        format_csv("date,Cass,Ward,Stark", "{date},{count},{large_count},{count}", regions="A"), "data.csv"
    )
    assert panel.groupby("region")["value"].sum().to_dict() == {"Cass": 25, "Stark": 25, "Ward": 1000}


@pytest.mark.parametrize(("names", "first"), [("tests,cases", "cases"), ("deaths,measles", "measles")])
def test_first_measure_is_the_case_count(read_content, names, first):
    assert (
        read_content(format_csv(f"date,region,{names}", "{date},{region},{large_count},{count}")).columns[2]
        == first
    )


def test_two_digit_years_are_not_in_the_future(read_content):
    panel = read_content(format_csv("date,region,cases", dates=["1/13/68", "1/20/68", "1/27/68", "2/3/68"]))
    assert set(panel["date"].dt.year) == {1968}


@pytest.mark.parametrize("weeks", [53, 130])
def test_year_to_date_counts_are_reset_annually(read_content, caplog, weeks):
    dates = pd.date_range("2021-01-09", periods=weeks, freq="7D", unit="us")[-weeks:]
    incident = pd.DataFrame({"region": np.repeat(["A", "B", "C"], weeks), "date": np.tile(dates, 3)})
    incident["cases"] = np.random.default_rng(0).poisson(30, len(incident)).astype(float)
    cumulative = incident.assign(
        cases=incident.groupby(["region", incident["date"].dt.year])["cases"].cumsum()
    )
    pd.testing.assert_frame_equal(
        read_content(cumulative.rename(columns={"cases": "cases_ytd"}).to_csv(index=False)), incident
    )
    assert "restarted total" in caplog.text


@pytest.mark.parametrize(
    "means",
    [200 * 1.2 ** np.arange(25), 50 + 200 * np.arange(30), 5000 / (1 + np.exp(5 - np.arange(24) / 3))],
)
def test_rapidly_growing_incidence_is_not_taken_as_cumulative(read_content, means):
    dates = pd.date_range("2021-01-01", periods=len(means))
    counts = pd.DataFrame(np.random.default_rng(0).poisson(means, (5, len(means))), list("ABCDE"), dates)
    with pytest.raises(InputError, match="could be incident or cumulative counts"):
        read_content(counts.to_csv(), "data.csv")


@pytest.mark.parametrize("unit", [1, 1000, 0.001])
def test_short_cumulative_series_is_detected_by_smoothness_in_any_unit(read_content, unit):
    incident = np.random.default_rng(0).poisson(3000, 30) * unit
    cumulative = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=30), "cases": incident.cumsum()})
    np.testing.assert_allclose(read_content(cumulative.to_csv(index=False), decimal=".")["cases"], incident)


def test_footer_total_is_dropped_from_covariates(read_content):
    table = read_content(format_csv("date,region,rain") + "Total,,90\n", reader=read_covariates)
    assert table["rain"].sum() == 90


def test_initial_backlog_is_masked_in_every_vintage(read_content):
    days = pd.date_range("2021-01-01", periods=8)
    cumulative = pd.DataFrame({"date": days, "cum_cases": 50_000 + np.cumsum([5, 9, 4, 7, 8, 3, 6, 2])})
    panel = read_content(
        pd.concat([cumulative[:n].assign(as_of=days[n - 1]) for n in (6, 8)]).to_csv(index=False)
    )
    assert panel["cases"].isna().tolist() == (panel["date"] == days[0]).tolist()
    assert panel["cases"].max() == 9


def test_table_with_too_many_cells_is_rejected(read_content, monkeypatch):
    monkeypatch.setattr(delimited_text, "MAX_TABLE_CELL_COUNT", 20)
    with pytest.raises(InputError, match="over the limit of 20 cells"):
        read_content(format_csv("date,region,cases"))
