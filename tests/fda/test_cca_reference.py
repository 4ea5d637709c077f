"""Canonical correlation against R's fda 6.3.0, and the bases against scipy."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from scipy.linalg import eigh

import epicurves as ec
from benchmarks.simulated_curves import simulate_dense
from epicurves.stats.splines import evaluate_bspline_basis

CASES = {
    "daily_pm_nb9_lam100000": ("daily_pm", 9, 1e5),
    "daily_pm_nb9_lam0": ("daily_pm", 9, 0),
    "daily_pm_nb21_lam5e6": ("daily_pm", 21, 5e6),
    "cum_pm_nb9_lam100000": ("cum_pm", 9, 1e5),
    "cum_raw_nb9_lam100000": ("cum_raw", 9, 1e5),
    "cum_pm_nb35_lam0": ("cum_pm", 35, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_fourier_fit_matches_r(reference, case):
    directory, (data, functions, penalty) = reference / "cca", CASES[case]
    tables = [
        pd.read_csv(directory / f"input_{data}_{measure}.csv")
        .drop(columns="t")
        .melt("date", var_name="region")
        for measure in ("cases", "deaths")
    ]
    result = ec.fcca(*tables, basis="fourier", functions=functions, penalty=penalty, folds=50, permutations=0)
    np.testing.assert_allclose(
        result.correlations, pd.read_csv(directory / case / "correlations.csv")["rho"], atol=1e-4
    )
    if functions == 35:
        return  # Many pairs tie at a correlation of 1, so the weights are not determined.

    expected = pd.read_csv(directory / "summary.csv", index_col="case").loc[case]
    assert result.held_out_correlation == pytest.approx(expected["loo_heldout_pearson"], abs=1e-3)
    assert result.held_out_rank_correlation == pytest.approx(expected["loo_heldout_spearman"], abs=1e-3)
    weights = pd.read_csv(directory / case / "weights.csv")[["cases_w1", "deaths_w1"]].to_numpy()
    scores = pd.read_csv(directory / case / "scores.csv", index_col="state").loc[result.scores.index]
    sign = np.sign(weights[:, 0] @ result.weights["first_1"])
    np.testing.assert_allclose(sign * result.weights[["first_1", "second_1"]], weights, atol=1e-4)
    for column, r_column in (("first_1", "cases_s1"), ("second_1", "deaths_s1")):
        np.testing.assert_allclose(
            sign * result.scores[column], scores[r_column], atol=1e-3 * scores[r_column].std()
        )


def test_spline_fit_solves_the_generalized_eigenproblem():
    rng, days, size, penalty = np.random.default_rng(0), np.arange(60) + 0.5, 8, 3e4
    tables = [simulate_dense(rng).table.assign(date=np.tile(days, 50)) for _ in range(2)]
    splines = BSpline(np.r_[0, 0, 0, np.linspace(0, 60, size - 2), 60, 60, 60], np.eye(size), 3)
    fine_grid = np.linspace(0, 60, 6001)

    def integrate_products(values):
        return np.trapezoid(values[:, :, None] * values[:, None], fine_grid, axis=0)

    fits = [
        np.linalg.lstsq(splines(days), table["value"].to_numpy().reshape(50, 60).T)[0] for table in tables
    ]
    joint = np.cov(np.vstack([integrate_products(splines(fine_grid)) @ fit for fit in fits]), bias=True)
    within = joint * np.kron(np.eye(2), np.ones((size, size)))
    roughness = np.kron(np.eye(2), integrate_products(splines(fine_grid, 2)))
    expected = eigh(joint - within, within + penalty * roughness, eigvals_only=True)[::-1][:size]
    result = ec.fcca(*tables, functions=size, penalty=penalty, permutations=0)
    np.testing.assert_allclose(result.correlations, expected, atol=1e-5)


def test_splines_are_orthonormal():
    times = np.linspace(0, 30, 3001)
    functions, _ = evaluate_bspline_basis(times, 30, 9)
    gram = np.trapezoid(functions[:, :, None] * functions[:, None], times, axis=0)
    np.testing.assert_allclose(gram, np.eye(9), atol=1e-3)
