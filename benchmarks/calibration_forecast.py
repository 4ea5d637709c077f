"""Score the default forecaster on data other than the hubs' rounds.

Run `python -m benchmarks.calibration_forecast MIRROR`, where MIRROR holds the downloads. Origins are two
weeks apart, and the counts are those finally published.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import epicurves as ec
from benchmarks.hubs import (
    WEEKLY_HORIZON,
    ForecastTask,
    count_origins,
    format_coverages,
    format_relative_wis,
    print_header,
    print_row,
    score_models,
)
from epicurves.core.frequency import SATURDAY
from epicurves.forecasting.baselines import forecast_baseline
from epicurves.forecasting.forecast_input import TOTAL_REGION

DAILY_HORIZON = 14
DENGUE_ORIGIN_COUNT = 36
# The first and last origin of each source.
US_PERIOD, INDIA_PERIOD = ("2020-05-02", "2022-12-31"), ("2020-06-06", "2021-07-03")
COUNTY_PERIOD = ("2020-05-02", "2020-08-08")


def build_task(name: str, values: pd.DataFrame, period: tuple[str, str]) -> ForecastTask:
    """Build a task from daily or weekly `values`, with a row for each date and a column for each region."""
    final = (
        values.rename_axis(index="date", columns="region").unstack().dropna().rename("value").reset_index()
    )
    horizon = WEEKLY_HORIZON if values.index.day_of_week.nunique() == 1 else DAILY_HORIZON
    return ForecastTask(name, final, pd.date_range(*period, freq="14D"), horizon)


def compute_weekly_counts(cumulative: pd.DataFrame) -> pd.DataFrame:
    """Difference daily `cumulative` counts over weeks that end on Saturday."""
    return cumulative[cumulative.index.day_of_week == SATURDAY].fillna(0).diff().loc["2020-03-07":]


def read_india(mirror: Path, measure: str) -> pd.DataFrame:
    """Read the cumulative counts of India's states."""
    table = pd.read_csv(mirror / "india/states.csv", parse_dates=["Date"])
    return table.pivot(index="Date", columns="State", values=measure).drop(
        columns=["India", "State Unassigned"]
    )


def read_counties(mirror: Path, measure: str) -> pd.DataFrame:
    """Read the cumulative counts of US counties."""
    table = pd.read_csv(mirror / f"jhu/time_series_covid19_{measure}_US.csv", index_col="Combined_Key")
    table = table.filter(regex=r"^\d").T
    return table.set_axis(pd.to_datetime(table.index, format="%m/%d/%y"))


def read_dengue(mirror: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read the monthly cases of Vietnam's provinces, and their rainfall and temperature, as long tables."""
    table = pd.read_csv(mirror / "chap/vietnam_monthly.csv", parse_dates=["time_period"])
    table = table.rename(columns={"time_period": "date", "location": "region", "disease_cases": "value"})
    return table[["region", "date", "value"]], table[["region", "date", "rainfall", "mean_temperature"]]


def read_design_tasks(mirror: Path) -> Iterator[ForecastTask]:
    """Read the tasks that may be used to design the forecaster."""
    states = pd.read_csv(mirror / "nyt/final/us-states.csv", parse_dates=["date"]).query("fips < 57")
    deaths, cases = (states.pivot(index="date", columns="state", values=name) for name in ("deaths", "cases"))
    yield build_task("COVID-19 deaths, US states, weekly", compute_weekly_counts(deaths), US_PERIOD)
    yield build_task("COVID-19 deaths, US states, daily", deaths.diff().loc["2020-03-01":], US_PERIOD)
    yield build_task("COVID-19 cases, US states, daily", cases.diff().loc["2020-03-01":], US_PERIOD)

    flu = pd.read_csv(mirror / "cdc/flu-admissions.csv", parse_dates=["date"]).query("location != 'US'")
    flu = flu.pivot(index="date", columns="location", values="value")
    yield build_task("Influenza admissions, US states, 2022/23", flu, ("2022-10-15", "2023-05-06"))

    visits = pd.read_parquet(mirror / "cdc/covid-time-series.parquet")
    visits = visits[visits["target"].str.contains("ed visits") & (visits["location"] != "US")]
    visits = visits[visits["as_of"] == visits["as_of"].max()]
    visits = visits.pivot(index="target_end_date", columns="location", values="observation")
    visits = visits.set_axis(pd.to_datetime(visits.index))
    yield build_task("COVID-19's share of emergency visits, US states", visits, ("2023-01-07", "2026-07-11"))

    india = read_india(mirror, "Confirmed")
    yield build_task("COVID-19 cases, Indian states, weekly", compute_weekly_counts(india), INDIA_PERIOD)
    yield build_task("COVID-19 cases, Indian states, daily", india.diff().loc["2020-04-01":], INDIA_PERIOD)

    city = pd.read_csv(mirror / "nyc/data-by-day.csv", index_col=0, parse_dates=True)
    city = city.filter(regex=r"^.._CASE_COUNT$")
    yield build_task("COVID-19 cases, New York City's boroughs, daily", city, US_PERIOD)

    counties = compute_weekly_counts(read_counties(mirror, "confirmed"))
    yield build_task("COVID-19 cases, US counties, weekly", counties, COUNTY_PERIOD)


def read_held_out_tasks(mirror: Path) -> Iterator[ForecastTask]:
    """Read the tasks by which no change to the forecaster may be chosen."""
    india, counties = read_india(mirror, "Deceased"), read_counties(mirror, "deaths")
    yield build_task(
        "Held out: COVID-19 deaths, Indian states, weekly", compute_weekly_counts(india), INDIA_PERIOD
    )
    yield build_task(
        "Held out: COVID-19 deaths, US counties, weekly", compute_weekly_counts(counties), COUNTY_PERIOD
    )


def score_baseline(task: ForecastTask) -> pd.DataFrame:
    """Score our implementation of the hubs' baseline from every origin of `task`."""
    forecasts = [
        forecast_baseline(task.get_history(origin), task.horizon, task.levels).assign(as_of=origin)
        for origin in task.origins
    ]
    return task.score(pd.concat(forecasts))


def print_task_scores(task: ForecastTask) -> None:
    scores = score_models(task)[0]["epicurves"]
    regional, total = scores.drop(TOTAL_REGION, level="region"), scores.xs(TOTAL_REGION, level="region")
    onsets = task.select_onsets(regional) if task.horizon == WEEKLY_HORIZON else regional.iloc[:0]
    relative_wis = format_relative_wis(regional, score_baseline(task))
    print_row(task.name, count_origins(regional), relative_wis, *format_coverages(regional, total, onsets))


def print_dengue_backtest(mirror: Path) -> None:
    cases, weather = read_dengue(mirror)
    models = ["default", "seasonal-naive"]
    result = ec.backtest(cases, models, indicators=weather, origins=DENGUE_ORIGIN_COUNT, origin_step=1)
    print(f"Dengue, Vietnam's provinces, monthly: {result!r}")
    by_province = result.by_region.query("model == 'default'")["relative_wis"]
    print(f"The worst province: {by_province.max():.1f}")


def main() -> None:
    mirror = Path(sys.argv[1])
    print_header("Data", "Origins", "Relative WIS", "50%, 95% coverage", "Total, 95%", "Onsets, 95%")
    for read_tasks in (read_design_tasks, read_held_out_tasks):
        for task in read_tasks(mirror):
            print_task_scores(task)
    print_dengue_backtest(mirror)


if __name__ == "__main__":
    main()
