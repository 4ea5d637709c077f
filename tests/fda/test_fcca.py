"""`fcca` without coordinates: held-out correlation, invariance, missing values and invalid input."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from benchmarks.simulated_curves import draw_scores, simulate_dense, simulate_sparse


def simulate_pair(simulate=simulate_dense, region_count=40, seed=0, correlation=0.9):
    """Simulate two measures whose first scores have the given `correlation`."""
    rng = np.random.default_rng(seed)
    first, second = draw_scores(rng, region_count), draw_scores(rng, region_count)
    second[:, 0] = correlation * first[:, 0] + (1 - correlation**2) ** 0.5 * second[:, 0]
    return simulate(rng, scores=first).table, simulate(rng, scores=second).table


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_held_out_correlation_is_unbiased_and_fitted_correlation_is_not(correlation):
    results = [
        ec.fcca(*simulate_pair(region_count=50, seed=seed, correlation=correlation), permutations=0)
        for seed in range(25)
    ]
    assert np.mean([result.held_out_correlation for result in results]) == pytest.approx(
        correlation, abs=0.08
    )
    assert np.mean([result.correlations[0] for result in results]) > 0.3


def test_held_out_score_is_independent_of_the_paired_curve():
    first, second = simulate_pair()
    swapped = second.replace({"region": {0: 10, 10: 0}})  # in the same fold
    before, after = (
        ec.fcca(first, table, permutations=0).held_out_scores["first_1"] for table in (second, swapped)
    )
    assert abs(after[0]) == pytest.approx(abs(before[0]))
    assert abs(after[1]) != pytest.approx(abs(before[1]))


@pytest.mark.parametrize("basis", ["bspline", "fourier"])
def test_fit_is_invariant_to_units_and_row_order(basis):
    first, second = simulate_pair()
    result = ec.fcca(first, second, basis=basis, permutations=19)
    other = ec.fcca(
        first.assign(date=first["date"] / 7, value=first["value"] * 1e6).sample(frac=1, random_state=0),
        second.assign(date=second["date"] / 7, value=second["value"] / 1e4),
        basis=basis,
        permutations=19,
    )
    np.testing.assert_allclose(other.correlations, result.correlations, atol=1e-6)
    pd.testing.assert_frame_equal(other.held_out_scores.sort_index(), result.held_out_scores, atol=1e-6)
    pd.testing.assert_frame_equal(other.shuffled, result.shuffled, atol=1e-6)


def test_fit_is_robust_to_late_starts_and_gaps():
    first, second = simulate_pair()
    complete = ec.fcca(first, second, permutations=0)
    late = first[first["date"] >= first["region"] % 5 * 6]
    gapped = second[second["date"] > 10].sample(frac=0.7, random_state=0)
    result = ec.fcca(late, gapped, permutations=19)
    assert result.p_value < 0.01
    assert result.held_out_correlation == pytest.approx(complete.held_out_correlation, abs=0.1)
    assert abs(result.scores["first_1"].corr(complete.scores["first_1"])) > 0.95
    assert result.measures.loc["second", "filled_share"] == pytest.approx(0.3, abs=0.01)


def test_association_is_detected_in_sparse_curves():
    result = ec.fcca(*simulate_pair(simulate_sparse, 150), permutations=19)
    assert result.p_value < 0.01
    assert result.held_out_correlation > 0.7


def test_fit_ignores_task_order_and_does_not_modify_input():
    first, second = simulate_pair(region_count=8)
    values = first["value"].to_numpy().copy()
    values.flags.writeable = False
    read_only = pd.DataFrame({"region": first["region"], "date": first["date"], "value": values}, copy=False)

    def run_tasks_in_reverse(function, task_count):
        return pd.concat([function(index) for index in reversed(range(task_count))][::-1], ignore_index=True)

    result, other = (
        ec.fcca(read_only, second, permutations=30),
        ec.fcca(read_only, second, permutations=30, scatter=run_tasks_in_reverse),
    )
    pd.testing.assert_frame_equal(result.shuffled, other.shuffled, check_exact=True)
    pd.testing.assert_frame_equal(result.scores, other.scores, check_exact=True)
    pd.testing.assert_frame_equal(read_only, first)


def test_measure_observed_in_one_region_is_not_significant():
    first, second = simulate_pair()
    result = ec.fcca(
        first, second.assign(value=second["value"].where(second["region"] == 3, 0)), permutations=19
    )
    assert np.isfinite(result.held_out_correlation)
    assert result.p_value > 0.05


@pytest.mark.parametrize(
    ("corrupt", "settings", "message"),
    [
        (lambda table: table[table["region"] != 3], {}, "only in the first table: 3"),
        (lambda table: pd.concat([table, table.head(1)]), {}, "second has two rows for region '0' on 0"),
        (lambda table: table.assign(value=0), {}, "second measure: every region has the same curve"),
        (lambda table: table.assign(date=pd.to_datetime(table["date"], unit="D")), {}, "dates in one table"),
        (lambda table: table, {"functions": 61}, "a basis of 61 .* have 60"),
        (lambda table: table, {"functions": 8, "basis": "fourier"}, "must be odd"),
        (lambda table: table, {"penalty": -1}, "penalty"),
    ],
)
def test_invalid_input_is_rejected(corrupt, settings, message):
    first, second = simulate_pair()
    with pytest.raises(ec.InputError, match=message):
        ec.fcca(first, corrupt(second), **settings)


def test_too_few_regions_are_rejected():
    with pytest.raises(ec.InputError, match="at least 8 regions, and there are 5"):
        ec.fcca(*simulate_pair(region_count=5))
