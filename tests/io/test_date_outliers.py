"""Dates far from all others, and periods that could be weeks or months."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from epicurves.core.errors import InputError
from epicurves.io.ambiguity import AmbiguousInputError
from epicurves.io.readers import read_covariates

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "cases"


def format_series(days, column="cases"):
    dates = np.datetime64("2021-01-02") + np.asarray(days)
    return pd.DataFrame({"date": dates, column: np.arange(len(dates)) * 7 % 11 + 20}).to_csv(index=False)


def format_periods(column, periods):
    rows = [f"A,{year},{period},{period * 7 % 11 + 20}" for year in (2021, 2022) for period in periods]
    return "\n".join([f"region,year,{column},cases", *rows])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mistyped-year.csv", "lines 102, 202, column 'date': 2012-02-21, 2012-03-14"),
        ("future-date.csv", "line 41, column 'date': 2024-04-06 is 182 days from"),
    ],
)
def test_outlier_error_names_the_lines(build_dataset, name, message):
    with pytest.raises(InputError, match=message):
        build_dataset(counts=(DATA_DIRECTORY / name).read_text())


def test_outliers_are_rejected_in_wide_tables_and_covariates(read_content):
    dates = [*pd.date_range("2023-01-07", periods=8, freq="7D").strftime("%F"), "2023-08-26"]
    with pytest.raises(InputError, match="the header: 2023-08-26 is 182 days from"):
        read_content(f"region,{','.join(dates)}\nA,5,9,4,7,8,3,6,9,2\n")
    with pytest.raises(InputError, match="lines 2, 33, column 'date'"):
        read_content(format_series([-3650, *range(30), 400], "rainfall"), reader=read_covariates)


@pytest.mark.parametrize(
    "days",
    [
        pytest.param([-230, -100, -45, -12, *range(60)], id="imported cases before an outbreak"),
        pytest.param([*range(60), 75, 110, 160, 330], id="last cases of an outbreak"),
        pytest.param([0, 190, 300, 720, 800, 1130, 1200, 1490, 1900], id="rare disease"),
    ],
)
def test_sparse_cases_are_accepted(read_content, days):
    table = read_content(format_series(days, "age"), line_list=True)
    assert table["cases"].sum() == len(days)


def test_first_week_of_a_new_season_is_accepted(read_content):
    table = read_content(format_series(7 * np.r_[0:33, 52]))
    assert table["cases"].count() == 34


@pytest.mark.parametrize("settings", [{}, {"weeks": "iso"}])
def test_periods_from_1_to_12_are_months(read_content, settings):
    table = read_content(format_periods("period", range(1, 13)), date=["year", "period"], **settings)
    assert table["date"].tolist() == pd.date_range("2021-01-01", periods=24, freq="MS").tolist()


def test_week_column_from_1_to_12_is_ambiguous(read_content):
    content = format_periods("epiweek", range(1, 13))
    with pytest.raises(AmbiguousInputError, match="`date_order: ym` or `weeks: mmwr`"):
        read_content(content)
    assert read_content(content, date_order="ym")["date"].iloc[1] == pd.Timestamp("2021-02-01")
    assert read_content(content, weeks="mmwr")["date"].iloc[1] == pd.Timestamp("2021-01-16")
