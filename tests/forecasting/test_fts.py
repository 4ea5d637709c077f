"""The functional time series against R, the definitions, and simulated data."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from benchmarks.calibration_backtest import estimate_rejection_rate
from epicurves.core.results import read_tests
from epicurves.core.tasks import FitContext
from epicurves.forecasting.arima import fit_auto_arima
from epicurves.forecasting.fts import cut_segments, forecast_segment
from epicurves.forecasting.long_run_covariance import (
    compute_bridge_tail,
    estimate_long_run_covariance,
    fit_dynamic_components,
    run_stationarity_test,
    select_bandwidth,
)
from epicurves.forecasting.settings import FtsAnalysis, FtsSettings
from epicurves.report.methods.fts import format_findings
from scripts.fts import run_analysis
from tests.forecasting.analyses import read_table, round_trip

VARIANTS = {
    "raw13": FtsSettings(splines=None),
    "zero14": FtsSettings(splines=None, leading_zero=True),
    "zero14_bs7": FtsSettings(leading_zero=True),
}


@pytest.fixture(scope="module")
def totals(mirror):
    cases = pd.read_csv(mirror / "nyt/2020/us.csv", index_col="date")["cases"]
    return cases["2020-04-04":"2020-08-25"].to_numpy(float)


@pytest.mark.parametrize("variant", VARIANTS)
def test_curves_covariance_scores_and_forecasts_equal_those_of_r(variant, totals, reference):
    def read_reference(name):
        return pd.read_csv(reference / f"fts/{name}.csv").query(f"curves == '{variant}'")

    curves = cut_segments(totals, VARIANTS[variant]).smoothed
    assert (
        pytest.approx(pd.read_csv(reference / f"fts/{variant}/input_curves.csv").to_numpy(), abs=1e-9)
        == curves.T
    )
    for case in read_reference("bandwidth_eigen_scoremodel").itertuples():
        settings = VARIANTS[variant].model_copy(update={"bandwidth": case.bandwidth})
        (scores,) = fit_dynamic_components(curves[: case.m], settings).scores.T
        assert scores == pytest.approx(
            read_reference("scores").query(f"m == {case.m}")["score"].to_numpy(), abs=1e-8
        )
        assert fit_auto_arima(scores).label == case.score_model.replace(";", ",")
    expected = pd.read_csv(reference / f"fts/{variant}/long_run_cov_m11.csv").to_numpy()
    assert estimate_long_run_covariance(curves, "bartlett", case.bandwidth) == pytest.approx(
        expected, abs=1e-8
    )
    point, _ = forecast_segment(cut_segments(totals, settings), [0.5], settings)
    assert point == pytest.approx(read_reference("table1")["forecast"].to_numpy(), rel=1e-9)

    for case in read_reference("stationarity").query("not pivotal").itertuples():
        test = run_stationarity_test(curves.T if case.transposed else curves)
        assert test.estimate == pytest.approx(case.statistic, rel=1e-9)
        assert test.p_value == pytest.approx(case.p_with_grid_eigenvalues, abs=0.04)


def test_plug_in_bandwidth_follows_its_definition(totals):
    assert select_bandwidth(cut_segments(totals, VARIANTS["raw13"]).smoothed) == pytest.approx(
        1.253, abs=5e-4
    )


def test_long_run_covariance_is_the_weighted_sum_of_autocovariances():
    curves = np.random.default_rng(0).normal(size=(12, 4))
    centred = curves - curves.mean(axis=0)
    lagged = [centred[lag:].T @ centred[: 12 - lag] / 12 for lag in range(4)]
    expected = lagged[0] + sum(
        weight * (lagged[lag] + lagged[lag].T) for lag, weight in ((1, 1), (2, 1), (3, 0.5))
    )
    assert estimate_long_run_covariance(curves, "flat-top", 4) == pytest.approx(expected)


def test_null_distribution_has_the_published_tail_probabilities():
    # Anderson and Darling's critical values for one bridge. For two, the tail is 2 Σ ±exp(−k²π²x / 2).
    assert [compute_bridge_tail(point, np.ones(1)) for point in (0.3473, 0.46136, 0.74346)] == pytest.approx(
        [0.1, 0.05, 0.01], abs=1e-5
    )
    terms = np.arange(1, 20)
    expected = -2 * ((-1.0) ** terms * np.exp(-(terms**2) * np.pi**2 * 0.5 / 2)).sum()
    assert compute_bridge_tail(1.5, np.array([3.0, 3.0])) == pytest.approx(expected, abs=1e-6)


def test_stationarity_test_has_its_nominal_size_and_detects_a_trend():
    assert estimate_rejection_rate(100, 80, 0.5, drift=0) <= 0.07
    assert estimate_rejection_rate(40, 80, 0.5, drift=3) >= 0.8


@pytest.mark.parametrize("cumulative", [True, False])
def test_linear_trend_in_growth_curves_is_continued(cumulative):
    settings = FtsSettings(splines=None)
    growth = 1 + np.outer(np.arange(13, 0, -1), np.linspace(0.1, 0.3, 13))
    totals = 500 * np.exp(np.r_[0, growth.cumsum()] / 100)
    point, _ = forecast_segment(cut_segments(totals[:-13], settings), [0.5], settings, cumulative)
    assert point == pytest.approx((totals if cumulative else np.diff(totals))[-13:])


def test_bounds_equal_the_quantiles_of_a_large_bootstrap_of_earlier_errors():
    settings, rng = FtsSettings(), np.random.default_rng(2)
    totals = 1000 + rng.poisson(50, 13 * 15 + 1).cumsum().astype(float)
    segments = cut_segments(totals, settings)
    errors = np.array(
        [
            segments.cumulative[count, 1:]
            - forecast_segment(cut_segments(totals[: 13 * count + 1], settings), [0.5], settings)[0]
            for count in range(8, 15)
        ]
    )
    recent = settings.model_copy(update={"past_errors": 7})
    point, bounds = forecast_segment(segments, [0.2, 0.9], recent)
    assert bounds - point[:, None] == pytest.approx(
        np.quantile(rng.choice(errors, 20_000), [0.2, 0.9], axis=0).T
    )


def test_zeros_downward_revisions_and_constant_totals_give_finite_forecasts():
    days = pd.date_range("2021-01-01", periods=140)
    history = pd.concat(
        pd.DataFrame({"region": region, "date": days, "value": values})
        for region, values in {
            "revised": np.r_[0, 0, 50, 20, -6, 26, np.resize([9, 0, -2, 30, 4], 134)],
            "constant": np.r_[5, np.zeros(139)],
            "zero": np.zeros(140),
        }.items()
    )
    forecasts = ec.backtest(history, ["fts"], origins=2, counts="cumulative").forecasts.query(
        "model == 'fts'"
    )
    assert set(forecasts["region"]) == {"revised", "constant"}
    assert np.isfinite(forecasts.filter(regex="^q|point")).all(axis=None)
    assert forecasts.loc[forecasts["region"] == "constant", "point"].eq(5).all()


def analyse_growth_rates(growth_rates, directory):
    """Run the method, with segments of 4 days, on a cumulative count with these percentage growth rates."""
    cumulative = np.round(1e6 * np.exp(np.cumsum(growth_rates) / 100))
    dates = pd.date_range("2021-01-01", periods=len(cumulative))
    table = pd.DataFrame({"region": "a", "date": dates, "cumulative_cases": cumulative})
    settings = FtsAnalysis.parse(
        {"method": "fts", "dataset": "data", "segment": 4, "origins": 12, "past_errors": 5}
    )
    return round_trip(run_analysis(read_table(table, directory), settings, FitContext()))


def test_tests_table_favours_fts_if_a_growth_curve_repeats(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.02, 241)
    tables = analyse_growth_rates(np.resize([0.5, 1, 2], 241) + noise, tmp_path)
    *rmsfe, accuracy, coverage, stationarity = read_tests(tables)
    assert min(rmsfe, key=lambda test: test.estimate).subject == "fts"
    assert accuracy.verdict == "holds"
    assert accuracy.lower < accuracy.estimate < accuracy.upper < 0.2
    assert (stationarity.verdict, stationarity.caveats) == ("describes", ())
    assert [finding.test.name for finding in format_findings(tables)] == [
        accuracy.name,
        coverage.name,
        stationarity.name,
    ]


def test_tests_table_rejects_fts_and_stationarity_if_counts_repeat_each_week(tmp_path):
    cumulative = 100 + np.resize([1, 2, 3, 1, 2, 0.5, 0.2], 242).cumsum()
    tables = analyse_growth_rates(100 * np.diff(np.log(cumulative)), tmp_path)
    *rmsfe, accuracy, _, stationarity = read_tests(tables)
    assert {test.subject: test.caveats for test in rmsfe}["seasonal-naive"] == ("beats_fts",)
    assert accuracy.verdict == "does not hold"
    assert stationarity.verdict == "caution"
    assert stationarity.p_value < 0.05
