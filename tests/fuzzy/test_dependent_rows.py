"""Rules in rows that are spatially or serially autocorrelated."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from benchmarks import calibration_mapped_rules as calibration
from benchmarks.simulated_maps import simulate_region_table
from epicurves.core.results import build_summary_table, build_tests_table
from epicurves.core.tasks import FitContext
from epicurves.data.settings import DatasetSettings
from epicurves.fuzzy.prediction import FoldScore, assess_predictions, build_scores_table
from epicurves.fuzzy.settings import RulesAnalysis
from epicurves.pipeline.datasets import load_dataset
from epicurves.report.methods.rules import format_findings
from epicurves.report.rules import format_prediction_findings
from scripts.rules import run_analysis

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def mine_table(table, **settings):
    return ec.mine_rules(table, ["y"], factors=calibration.PREDICTORS, **settings)


def fit_rules(dataset, seed=0, **settings):
    return run_analysis(
        dataset, RulesAnalysis.parse({"method": "rules", "dataset": "d", **settings}), FitContext(seed)
    )


@pytest.fixture(scope="module")
def outbreak(tmp_path_factory):
    return load_dataset(DatasetSettings.parse({"simulate": {"seed": 1}}), tmp_path_factory.getbasetemp())


def test_coordinates_prevent_spurious_rules_between_independent_fields():
    tables = [simulate_region_table(np.random.default_rng(seed), 200) for seed in range(12)]
    assert sum(mine_table(table, places=table)["significant"].any() for table in tables) <= 2
    without_coordinates = [rules for table in tables if (rules := mine_table(table))["significant"].any()]
    assert len(without_coordinates) >= 4 and "Give their `places`" in without_coordinates[0].attrs["notes"][0]


def test_planted_rule_is_found_for_any_row_order_and_seed():
    table = simulate_region_table(np.random.default_rng(0), 200, correlation=0.7)
    table.loc[:9, "y"] = np.nan
    rules = mine_table(table, places=table)
    assert {"a.low", "a.high"} <= set(rules.query("significant")["antecedent"])
    pd.testing.assert_frame_equal(mine_table(table[::-1], places=table), rules)
    for seed in range(1, 4):
        reseeded = mine_table(table, places=table, seed=seed)
        assert set(reseeded.query("significant")["lift"]) == set(rules.query("significant")["lift"])


def test_spatial_blocks_prevent_prediction_from_neighbours():
    """Both sides are high in one western cluster, which random folds split and a spatial block does not."""
    table = pd.DataFrame({"region": range(100), "longitude": np.arange(100) / 10, "latitude": 0.0})
    table = table.assign(a=table["region"] < 20, y=table["region"] < 20)
    terms = {name: {"low": [None, 0, 1], "high": [0, 1, None]} for name in "ay"}
    random_folds, spatial_blocks = (
        ec.score_rules(table, ["y"], factors=["a"], terms=terms, places=places).set_index("model")["skill"][
            "rules"
        ]
        for places in (None, table)
    )
    assert random_folds > 0.8 and spatial_blocks < 0.3


@pytest.mark.parametrize("form", ["in order", "dated", "indexed", "numbered", "regions"])
def test_time_series_is_neither_tested_nor_scored(form):
    days, dates = (
        calibration.simulate_seasonal_days(np.random.default_rng(0)),
        pd.date_range("2022-01-01", periods=730),
    )
    table = {
        "in order": days,
        "dated": days.assign(date=dates).sort_values("y"),
        "indexed": days.set_index(dates).sample(frac=1, random_state=0),
        "numbered": days.assign(day=range(730)),
        "regions": pd.concat(days.assign(region=name, date=dates) for name in "ab").sort_values("date"),
    }[form]
    with pytest.warns(UserWarning, match="time series.*stream_rules"):
        rules = mine_table(table)
    assert len(rules) and rules["p_value"].isna().all() and not rules["significant"].any()
    with pytest.raises(ec.InputError, match="score_stream_rules"):
        ec.score_rules(table, ["y"])


def test_sorted_or_dated_independent_rows_are_tested():
    table = simulate_region_table(np.random.default_rng(0), 200, correlation=0.7)[["a", "b", "c", "y"]]
    for variant in (table.sort_values("y"), table.assign(date=pd.date_range("2022-01-01", periods=200))):
        assert mine_table(variant)["significant"].any()


def test_array_input_matches_data_frame_and_plots():
    table = simulate_region_table(np.random.default_rng(0), 100, correlation=0.7)
    rules = ec.mine_rules(table[["a", "b", "c", "y"]].to_numpy(), 3, places=table)
    assert rules["p_value"].equals(mine_table(table, places=table)["p_value"])
    assert rules["antecedent"][0].startswith("0.") and type(rules.head()) is pd.DataFrame
    rules.plot(most=3).savefig(io.BytesIO(), format="raw", dpi=30)
    with pytest.raises(ec.InputError, match="column called 'region'"):
        mine_table(table.drop(columns="region"), places=table)


def test_verdict_is_at_most_caution_without_coordinates(outbreak):
    assert format_findings(fit_rules(outbreak))[0].verdict == "holds"
    tables = fit_rules(replace(outbreak, regions=outbreak.regions.assign(latitude=np.nan)))
    findings = format_findings(tables)
    assert "holds" not in {finding.verdict for finding in findings} | set(tables["tests"]["verdict"])
    assert findings[0].verdict == "caution" and "coordinates" in findings[0].check


def test_monthly_counts_are_summed_and_proportions_averaged(outbreak):
    regions = outbreak.regions.set_index("region")
    dates = pd.date_range("2015-01-01", periods=30, freq="MS")
    rows = pd.MultiIndex.from_product([regions.index, dates], names=["region", "date"]).to_frame(index=False)
    rng = np.random.default_rng(0)
    panel = rows.assign(cases=rng.poisson(50, len(rows)).astype(float), positive=rng.random(len(rows)))
    monthly = replace(
        outbreak,
        panel=panel,
        cumulative=rows.assign(cases=panel.groupby("region")["cases"].cumsum(), positive=np.nan),
        covariates=rows.assign(rain=rng.random(len(rows))),
        summary=build_summary_table(step_days=30, kind_positive="share"),
    )
    values = fit_rules(monthly, predict=False)["memberships"].groupby(["variable", "region"])["value"].first()
    by_region = panel.groupby("region")
    np.testing.assert_allclose(values["positive"], by_region["positive"].mean())
    np.testing.assert_allclose(values["cases"], by_region["cases"].sum() / regions["population"] * 1e5)


def test_prediction_verdict_uses_brier_skill_not_accuracy():
    """The rules have a lower accuracy than the base rate, but a better Brier score."""
    models = {"rules": (6, 4.0), "base rate": (7, 5.0), "logistic regression": (5, 3.0)}
    scores = build_scores_table(
        [FoldScore("y", model, fold, 10, *sums, 5.0) for model, sums in models.items() for fold in range(5)]
    )
    comparison, tests = assess_predictions(scores)
    tables = {"tests": build_tests_table(tests), "model_comparison": comparison, "prediction": scores}
    (finding,) = format_prediction_findings(tables, "held-out regions")
    assert "skill of 0.20" in finding.sentence and "but worse than logistic regression" in finding.sentence
    assert "0.40 for logistic regression" in finding.check and "60%" not in finding.sentence + finding.check
