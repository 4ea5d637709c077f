"""Scores and baselines against their definitions and the forecast hubs."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from benchmarks.calibration_backtest import estimate_exclusion_rate
from epicurves.forecasting.baselines import forecast_baseline, forecast_seasonal_naive
from epicurves.forecasting.scores import compute_interval_score, compute_wis, estimate_relative_score
from epicurves.forecasting.settings import HUB_QUANTILES


def build_history(values, step):
    dates = pd.date_range("2022-01-01", periods=len(values), freq=f"{step}D")
    return pd.DataFrame({"region": "a", "date": dates, "value": values})


def test_wis_equals_its_definition_by_intervals():
    rng = np.random.default_rng(0)
    quantiles, actual = np.sort(rng.normal(size=(50, 23))), rng.normal(0, 2, 50)
    intervals = sum(
        level * compute_interval_score(quantiles[:, index], quantiles[:, 22 - index], actual, 1 - 2 * level)
        for index, level in enumerate(HUB_QUANTILES[:11])
    )
    expected = (np.abs(actual - quantiles[:, 11]) / 2 + intervals) / 11.5
    assert compute_wis(quantiles, HUB_QUANTILES, actual) == pytest.approx(expected)


def test_relative_wis_interval_has_nominal_size_and_adequate_power():
    assert estimate_exclusion_rate(200, 20, 4, ratio=1) <= 0.07
    assert estimate_exclusion_rate(40, 80, 4, ratio=0.6) >= 0.8


def test_origins_that_all_overlap_give_no_interval():
    ratio = estimate_relative_score(np.array([1.0, 2, 3]), np.array([4.0, 4, 4]), 3, np.random.default_rng(0))
    assert ratio.estimate == 0.5
    assert np.isnan([ratio.lower, ratio.upper]).all()


def test_baseline_sd_grows_with_the_square_root_of_the_horizon():
    walk = 1000 + np.random.default_rng(0).normal(0, 10, 2000).cumsum()
    values = (
        forecast_baseline(build_history(walk, 7), 4, [0.1587, 0.5, 0.8413])["value"].to_numpy().reshape(4, 3)
    )
    assert values - walk[-1] == pytest.approx(np.outer(10 * np.sqrt([1, 2, 3, 4]), [-1, 0, 1]), rel=0.05)


@pytest.mark.parametrize(("step", "season"), [(1, 7), (7, 52)])
def test_seasonal_naive_repeats_the_last_season(step, season):
    values = np.random.default_rng(0).poisson(100, 120)
    forecast = forecast_seasonal_naive(build_history(values, step), 60, [0.5])
    assert forecast["value"].tolist() == np.resize(values[-season:], 60).tolist()


@pytest.mark.parametrize("task", ["covid-cases", "covid-admissions", "flu-2023"])
def test_the_baseline_scores_within_two_percent_of_the_hubs(task, hubs):
    vintages, submissions = (
        pd.read_parquet(hubs / task / f"{name}.parquet") for name in ("vintages", "rivals")
    )
    hub_baseline = submissions.query("model == 'baseline'").assign(model="hub")
    levels = sorted(hub_baseline["quantile"].unique())
    result = ec.backtest(
        vintages, ["baseline"], others=hub_baseline, baseline="hub", quantiles=levels, origin_step=3
    )
    row = result.leaderboard.set_index("model").loc["baseline"]
    assert row["origins"] >= 10
    assert row["relative_wis"] == pytest.approx(1, abs=0.02)


def test_published_hub_scores_are_reproduced(hubs):
    directory = hubs / "flu-2023"
    final = pd.read_csv(directory / "final.csv", dtype={"region": "str"})
    leaderboard = ec.backtest(final, [], others=pd.read_parquet(directory / "rivals.parquet")).leaderboard
    expected = {"UMass-flusion": 0.613, "ensemble": 0.732, "baseline": 1}
    assert dict(zip(leaderboard["model"], leaderboard["relative_wis"], strict=True)) == pytest.approx(
        expected, abs=0.002
    )
