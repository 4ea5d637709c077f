"""Monthly data, and the resampling of covariates to the frequency of the counts."""

import numpy as np
import pandas as pd
import pytest

from epicurves.core.frequency import Frequency
from epicurves.core.measure_type import MeasureType
from epicurves.core.settings import CurveAnalysis
from epicurves.data.selection import select_curves

MONTHS = pd.date_range("1994-02-01", periods=30, freq="MS", unit="us")
CASES = np.random.default_rng(0).poisson(40, 30)
DATE_COLUMNS = {
    date_format: {"period": MONTHS.strftime(date_format)}
    for date_format in ("%Y-%m", "%b %Y", "%m/%Y", "%Y%m", "%b-%y")
}
DATE_COLUMNS |= {
    "first days": {"date": MONTHS},
    "first days, day first": {"date": MONTHS.strftime("%d/%m/%Y")},
    "first days, month first": {"date": MONTHS.strftime("%m/%d/%Y")},
    "last days": {"date": MONTHS + pd.offsets.MonthEnd(0)},
    "two columns": {"year": MONTHS.year, "month": MONTHS.month},
    "named months": {"Year": MONTHS.year, "Month": MONTHS.month_name()},
}


def build_monthly_table(**columns):
    return pd.DataFrame({"region": "A", "date": MONTHS, "cases": CASES, **columns})


@pytest.mark.parametrize("name", DATE_COLUMNS)
def test_every_month_format_gives_the_first_days(build_dataset, name):
    counts = pd.DataFrame({"region": "A", **DATE_COLUMNS[name], "cases": CASES})
    dataset = build_dataset(counts=counts)
    assert dataset.frequency is Frequency.MONTH and dataset.quality.empty
    pd.testing.assert_frame_equal(dataset.panel, build_monthly_table().astype({"cases": float}))


def test_year_by_month_table_is_reshaped(build_dataset):
    long_table = build_monthly_table(year=MONTHS.year, month=MONTHS.strftime("%b"))
    wide_table = long_table.pivot(index=["region", "year"], columns="month", values="cases")
    dataset = build_dataset(counts=wide_table.assign(Total=wide_table.sum(axis=1)).reset_index())
    assert (
        dataset.panel.iloc[:, 1:].to_numpy().tolist() == build_monthly_table().iloc[:, 1:].to_numpy().tolist()
    )


def test_column_per_month_table_is_reshaped(build_dataset):
    wide = pd.DataFrame([CASES], pd.Index(["A"], name="region"), MONTHS.strftime("%Y-%m"))
    assert build_dataset(counts=wide.reset_index()).panel.iloc[:, 2].tolist() == CASES.tolist()


@pytest.mark.parametrize("days", [1, 7])
def test_monthly_precipitation_is_summed_and_temperature_averaged(build_dataset, days):
    dates = pd.date_range("1994-01-01", "1996-07-10", freq=f"{days}D")
    weather = pd.DataFrame({"date": dates, "rainfall": 2.0 * days, "temperature": 20.0 + (dates.year > 1994)})
    weather.loc[0, "rainfall"] = 0
    dataset = build_dataset(counts=build_monthly_table(), covariates=weather)
    table = dataset.panel.merge(dataset.covariates)
    np.testing.assert_allclose(table["rainfall"], [*(2 * MONTHS.days_in_month[:-1]), np.nan])
    assert table["temperature"].iloc[[0, -2]].tolist() == [20, 21]


def test_week_start_dates_are_moved_to_week_ends(build_dataset):
    mondays = pd.date_range("2024-01-01", periods=30, freq="7D", unit="us")
    counts = pd.DataFrame({"week_start": mondays, "cases": CASES, "rain": np.arange(30.0)})
    dataset = build_dataset(
        counts=counts, covariates=pd.DataFrame({"date": mondays, "wind": np.arange(30.0)})
    )
    table = dataset.panel.merge(dataset.covariates)
    assert table["date"].tolist() == (mondays + pd.Timedelta(days=6)).tolist()
    assert table["rain"].tolist() == table["wind"].tolist() == list(range(30))


def test_covariate_curves_are_split_into_seasons_with_their_dates(build_dataset):
    dataset = build_dataset(counts=build_monthly_table(temperature=np.arange(30) - 5.5, population=1000))
    settings = CurveAnalysis(
        method="any", dataset="d", measure="temperature", season_start=2, end="1996-01-31"
    )
    curves = select_curves(dataset, settings)
    assert (curves.measure_type, curves.per, curves.measure) == (MeasureType.COVARIATE, None, "temperature")
    assert curves.regions["season"].tolist() == ["1994/95", "1995/96"]
    assert curves.table["date"].tolist() == 2 * MONTHS[12:24].tolist()
    assert curves.restore_dates(curves.table["region"], curves.table["date"]).tolist() == MONTHS[:24].tolist()
