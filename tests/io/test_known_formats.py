"""Real files, exactly as their publishers serve them."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.data import build_dataset, match_listed_anomalies
from epicurves.io.readers import read_covariates, read_panel
from tests.dataset_fixtures import build_snapshot, get_origins


@pytest.fixture(scope="module")
def states(mirror):
    return build_dataset(
        mirror,
        counts="nyt/2020/us-states.csv",
        exclude=["District of Columbia", "Guam", "Northern Mariana Islands", "Puerto Rico", "Virgin Islands"],
        populations="census/nst-est2019-alldata.csv",
        covariates="gsod/weather2020.csv",
        outlines="census/gz_2010_us_040_00_20m.json",
        first_report="drop",
        repair=False,
    )


def test_daily_rates_equal_the_r_reference_input(states, reference):
    expected = pd.read_csv(reference / "pace/states_paper/input.csv", index_col="date", parse_dates=True)
    table = states.panel.merge(states.regions)
    rates = table.assign(rate=table["cases"] / table["population"] * 1e6).pivot(
        index="date", columns="code", values="rate"
    )
    np.testing.assert_allclose(
        rates.loc[expected.index, expected.columns[1:]], expected.iloc[:, 1:], rtol=1e-9
    )


def test_cumulative_counts_remain_as_published(states, mirror):
    published = pd.read_csv(mirror / "nyt/2020/us-states.csv", parse_dates=["date"])
    merged = states.cumulative.merge(published, left_on=["region", "date"], right_on=["state", "date"])
    assert len(merged) == len(states.panel) and (merged["cases_x"] == merged["cases_y"]).all()


def test_known_anomalies_are_flagged(states):
    problems = states.quality.query("date <= '2020-08-15'").set_index("problem")
    assert problems.loc["falling total", "measure"].value_counts().to_dict() == {"deaths": 26, "cases": 11}
    spikes = problems.loc["backlog spike"].query("measure == 'deaths'")
    assert {"New Jersey 06-25", "Texas 07-27"} <= set(spikes["region"] + spikes["date"].dt.strftime(" %m-%d"))


def test_weather_and_density_are_in_metric_units(states):
    july = states.covariates[states.covariates["date"].dt.month == 7].groupby("region").mean()
    assert july.loc["Arizona", "temperature"] == pytest.approx(32.8, abs=0.05)
    assert july.loc[["Arizona", "Florida"], "humidity"].tolist() == pytest.approx([28, 71], abs=0.5)
    density = states.regions.set_index("code")["density"]
    assert density["RI"] == pytest.approx(1_059_361 / (1033.814 * 1.609344**2))


@pytest.mark.parametrize(
    ("path", "regions", "columns", "region", "total"),
    [
        ("nyt/2020/us.csv", 1, "cases deaths", "All", 6_653_328),
        ("nyt/us-counties.csv", 2902, "cases deaths", "New York City, New York", 169_701),
        ("jhu/time_series_covid19_deaths_US.csv", 3340, "deaths population", "Autauga, Alabama", 23),
        ("jhu/time_series_covid19_confirmed_global.csv", 266, "cases", "US", 6_276_365),
        ("india/states.csv", 37, "cases deaths recovered", "Delhi", 1_436_938),
        ("nyc/data-by-day.csv", 1, "cases deaths admissions", "New York City", 3_045_980),
        ("cdc/flu-admissions.csv", 52, "value", "01", 7313),
    ],
)
def test_count_files_need_no_settings(mirror, path, regions, columns, region, total):
    panel = read_panel(mirror / path)
    assert panel["region"].nunique() == regions
    assert list(panel.columns) == ["region", "date", *columns.split()]
    assert panel.loc[panel["region"] == region, columns.split()[0]].sum() == total


def test_hubverse_vintages_match_the_hub_rounds(mirror, hubs):
    dataset = build_dataset(mirror, counts="cdc/covid-time-series.parquet", repair=False)
    rounds = pd.read_parquet(hubs / "covid-admissions/vintages.parquet").groupby("as_of")
    assert dataset.measures == ["covid_hosp"] and set(rounds.groups) <= set(get_origins(dataset))
    for origin, expected in list(rounds)[::8]:
        snapshot = build_snapshot(dataset, origin)["covid_hosp"].dropna()
        assert snapshot.tolist() == expected.sort_values(["region", "date"])["value"].tolist()


@pytest.mark.parametrize(
    ("name", "day", "expected"),
    [
        ("gsod_72429793812_2020", "2020-01-01", [(39.1 - 32) / 1.8, 63.9]),
        ("gsod_99495199999_2020", "2020-01-01", [(61.7 - 32) / 1.8, np.nan]),
        ("nasa_power_mumbai_year_doy", "2010-01-02", [23.96, 65.97]),
        ("nasa_power_cuenca_spreadsheet_edited", "2025-05-31", [np.nan, np.nan]),
        ("open_meteo_nyc_daily_no_humidity", "2018-01-01", [(-7.6 - 14.4) / 2]),
    ],
)
def test_weather_files_need_no_settings(mirror, name, day, expected):
    table = read_covariates(mirror / "samples" / f"{name}.csv").set_index("date").drop(columns="region")
    np.testing.assert_allclose(table.loc[day], expected, atol=0.05)


def test_hourly_weather_is_aggregated_to_days(mirror):
    path = mirror / "samples/open_meteo_nyc_hourly.csv"
    hours = pd.read_csv(path, skiprows=3, nrows=24 * 30).iloc[:, [1, 2, 4]].to_numpy().reshape(30, 24, 3)
    days = read_covariates(path, columns=["temperature", "humidity", "precipitation"]).iloc[:30, 2:]
    np.testing.assert_allclose(days, (hours.mean(axis=1) - [32, 0, 0]) * [1 / 1.8, 1, 24 * 25.4], atol=1e-9)


def test_detector_finds_most_listed_anomalies_with_few_flags(mirror):
    anomalies, flags, days = match_listed_anomalies(mirror)
    assert anomalies["found"].mean() > 0.6 and len(flags) < 0.06 * days
