"""Lag selection, the circular shift test and predictions of rules over time."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from benchmarks.calibration_streams import simulate_stream
from benchmarks.simulated_weather import MONTHLY, simulate_seasonal_table
from epicurves.core.results import build_tests_table
from epicurves.fuzzy.membership import fuzzify_variables
from epicurves.fuzzy.prediction import FoldScore, assess_predictions, build_scores_table
from epicurves.fuzzy.settings import StreamSettings
from epicurves.fuzzy.stream_prediction import RollingOriginScorer
from epicurves.fuzzy.stream_tasks import compute_shift_statistics, prepare_streams
from epicurves.fuzzy.streams import LagSelection, read_streams
from epicurves.report.rules import format_prediction_findings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

SETTINGS = StreamSettings(outcomes=["cases"])


def simulate_delayed_stream(day_count=400, lag=9):
    table = simulate_stream(np.random.default_rng(0), day_count, 0.8, 0.9)
    return table.assign(cases=table["cases"].shift(lag))


def prepare_table(table):
    streams = read_streams(table, SETTINGS, [0])
    return prepare_streams(streams, streams, SETTINGS)


def format_skill_finding(scores):
    comparison, tests = assess_predictions(scores)
    tables = {"tests": build_tests_table(tests), "model_comparison": comparison, "prediction": scores}
    (finding,) = format_prediction_findings(tables, "later windows")
    return finding


def test_automatic_lags_recover_true_lag():
    rules = ec.stream_rules(simulate_delayed_stream(), ["cases"])
    assert {"a_lag9.high", "a_lag9.low"} <= set(rules.query("significant")["antecedent"])
    assert not rules["antecedent"].str.contains("b_lag").any()
    assert not ec.stream_rules(simulate_delayed_stream(), ["cases"], lags=0)["significant"].any()
    selected_lags, zero_lags = (
        ec.score_stream_rules(simulate_delayed_stream(), ["cases"], lags=lags).set_index("model")["skill"][
            "rules"
        ]
        for lags in ("auto", 0)
    )
    assert selected_lags > 0.2 > zero_lags


def test_rule_at_selected_lag_must_pass_selection_test():
    selection = LagSelection({"a": [0, 3], "b": [0]}, {("a", "y"): 0.004, ("a", "z"): 0.1, ("b", "y"): 0.5})
    rules = pd.DataFrame(
        [
            ("a.low", "y.high"),
            ("a_lag3.low", "y.high"),
            ("a_lag3.low & b.mid", "y.low"),
            ("a_lag3.low", "z.high"),
        ],
        columns=["antecedent", "consequent"],
    )
    assert selection.adjust_p_values(rules, np.full(4, 0.008)) == pytest.approx([0.01, 0.02, 0.02, 0.5])


def test_future_rows_do_not_affect_earlier_folds():
    table = simulate_stream(np.random.default_rng(0), 400, 0.8)
    changed = table.copy()
    changed.loc[240:, "cases"] = changed["a"].shift(5)
    before, after = prepare_table(table), prepare_table(changed)
    assert before.lag_selection.lags["a"] == [0] and after.lag_selection.lags["a"] == [5]
    scores = zip(
        *(RollingOriginScorer(data).score_stream(data.streams[0]) for data in (before, after)), strict=True
    )
    assert {first.fold for first, second in scores if first != second} == {1, 2, 3, 4}
    with pytest.raises(ec.InputError, match="two windows"):
        ec.score_stream_rules(table.head(20), ["cases"])


def test_monthly_streams_get_shorter_window_and_seasonal_adjustment():
    table = simulate_seasonal_table(np.random.default_rng(0), MONTHLY, year_count=12, effect=0.5)
    rules = ec.stream_rules(table, ["cases"])
    assert set(rules["window"]) == {6}
    assert rules.query("shared")["antecedent"].str.fullmatch(r"temperature_lag[23]\.\w+").all()
    assert rules["shared"].any()


def test_seasonal_proxy_scores_below_seasonal_model():
    scores = ec.score_stream_rules(
        simulate_seasonal_table(np.random.default_rng(0), MONTHLY, region_count=4, year_count=16), ["cases"]
    )
    skill = scores.set_index("model")["skill"]
    assert skill["the season alone"] > skill["rules"] > 0


@pytest.mark.parametrize(("season", "verdict"), [([81, 79, 82, 78, 81], "describes"), ([95] * 5, "holds")])
def test_skill_holds_only_if_significantly_above_seasonal_model(season, verdict):
    briers = {"rules": [80] * 5, "base rate": [100] * 5, "the season alone": season}
    rows = [
        FoldScore("y", model, fold, 150, 90, values[fold], 100)
        for model, values in briers.items()
        for fold in range(5)
    ]
    assert format_skill_finding(build_scores_table(rows).assign(stream_index=0)).verdict == verdict


def test_logistic_regression_is_compared_on_its_subset_of_regions(monkeypatch):
    monkeypatch.setattr("epicurves.fuzzy.stream_prediction.MAX_LOGISTIC_REGIONS", 2)
    table = simulate_seasonal_table(np.random.default_rng(0), MONTHLY, region_count=3, year_count=3)
    rows = ec.score_stream_rules(table, ["cases"], lags=0).set_index("model")["rows"]
    assert (rows["rules"], rows["logistic regression"]) == (3 * 18, 2 * 18)

    # The regression exceeds the rules' skill over both regions, 0.2, but not their skill in its region.
    briers = [(0, "rules", 70), (0, "logistic regression", 75), (1, "rules", 90), (0, "base rate", 100)]
    scores = pd.concat(
        build_scores_table([FoldScore("y", model, fold, 150, 90, brier, 100) for fold in range(5)]).assign(
            stream_index=index
        )
        for index, model, brier in briers
    )
    finding = format_skill_finding(scores)
    assert finding.verdict == "holds" and finding.check.endswith("where the rules have 0.30.")


def test_shift_statistics_match_formula():
    table = simulate_stream(np.random.default_rng(0), 61, 0.8, correlation=0.5)
    table.loc[20:24, "b"] = np.nan
    items = fuzzify_variables(read_streams(table, SETTINGS, [0])[0].variables, SETTINGS)
    statistics = compute_shift_statistics(items, np.array([[0, 5]]), 5, np.array([0, 7, -3]), "minimum")

    def detrend(values):
        return (values - values.rolling(15, center=True, min_periods=1).mean()).fillna(0).to_numpy()

    antecedent = detrend(pd.Series(np.minimum(items.degrees[0], items.degrees[5])).where(table["b"].notna()))
    products = np.array(
        [antecedent * np.roll(detrend(pd.Series(items.degrees[8])), shift) for shift in (0, 7, -3)]
    )
    np.testing.assert_allclose(
        statistics[0, 2], products.sum(axis=1) / np.linalg.norm(products, axis=1), rtol=1e-5
    )
