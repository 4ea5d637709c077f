"""PACE against R's fdapace 0.6.0, and against direct implementations of its formulas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import epicurves as ec
from benchmarks.fpca import load_state_rates
from benchmarks.simulated_curves import simulate_sparse


@pytest.fixture(scope="module", params=["sparse_gauss", "sparse_epan", "states_grid51", "states_paper"])
def case(request):
    if request.param.startswith("sparse"):
        directory = Path(__file__).parents[1] / "reference" / "pace" / request.param
        curves = pd.read_csv(directory / "input.csv").set_axis(["region", "date", "value"], axis=1)
    else:
        directory = request.getfixturevalue("reference") / "pace" / request.param
        curves = pd.read_csv(directory / "input.csv").drop(columns="t").melt("date", var_name="region")
    r_settings = pd.read_csv(directory / "settings.csv", index_col="key")["value"]
    settings = {
        "kernel": {"gauss": "gaussian", "epan": "epanechnikov"}[r_settings["kernel"]],
        "bandwidth_mean": float(r_settings["userBwMu"]),
        "bandwidth_covariance": float(r_settings["userBwCov"]),
        "grid": int(r_settings["nRegGrid"]),
    }
    return directory, r_settings, ec.fpca(curves, share=0.9999, **settings), curves, settings


def assert_close(actual, expected, tolerance=1e-6):
    """Compare with a `tolerance` relative to the largest value of each column."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert (np.abs(actual - expected).max(axis=0) <= tolerance * np.abs(expected).max(axis=0)).all()


def test_eigenvalues_shares_and_noise_match_r(case):
    directory, r_settings, fit, *_ = case
    expected = pd.read_csv(directory / "eigenvalues.csv").head(int(r_settings["K"]))
    np.testing.assert_allclose(fit.eigenvalues, expected["lambda"], rtol=1e-6)
    np.testing.assert_allclose(fit.shares.cumsum(), expected["cum_fve"], rtol=1e-6)
    assert fit.noise_variance == pytest.approx(float(r_settings["sigma2"]), rel=1e-6)


def test_mean_covariance_and_eigenfunctions_match_r(case):
    directory, _, fit, *_ = case
    expected = pd.read_csv(directory / "grid_mean_phi.csv")
    assert_close(fit.mean, expected["mean"], 1e-3)
    assert_close(fit.eigenfunctions, expected.filter(like="phi"))
    surface = pd.read_csv(directory / "smoothed_cov.csv", index_col="t")
    points = [int(column[1:]) - 1 for column in surface]
    assert_close(fit.covariance.iloc[points, points], surface)


def test_scores_and_score_variances_match_r(case):
    directory, _, fit, *_ = case
    expected = pd.read_csv(directory / "scores.csv", index_col="id").loc[fit.scores.index]
    assert_close(fit.scores, expected.filter(like="xi"))
    assert_close(fit.score_variances, expected.filter(like="var"))


def test_aic_selection_matches_r(case):
    directory, r_settings, _, curves, settings = case
    fit = ec.fpca(curves, components="aic", resamples=0, **settings)
    deviances = fit.conditional_scores.deviances.sum(axis=0)
    assert len(fit.shares) == np.argmin(deviances + 2 * np.arange(len(deviances))) + 1
    if directory.name.startswith("sparse"):  # R's AIC overflows on the states
        assert len(fit.shares) == int(r_settings["K_AIC"])


@pytest.mark.usefixtures("mirror")
def test_published_shares_are_reproduced_from_raw_files():
    rates, settings = (
        load_state_rates(),
        {"bandwidth_mean": 10.3, "bandwidth_covariance": 20.6, "resamples": 0},
    )
    assert ec.fpca(rates, **settings).shares.cumsum()[:2] == pytest.approx([0.6839, 0.9495], abs=5e-5)
    altered = rates.assign(value=rates["value"].where(rates["region"] != "Florida", 0))
    assert abs(ec.fpca(altered, **settings).shares[0] - 0.6839) > 0.01


def test_scores_and_likelihood_match_direct_formulas():
    curves = simulate_sparse(np.random.default_rng(0)).table
    fit = ec.fpca(curves, components=2, resamples=0)
    model = fit.model
    for region, rows in list(curves.groupby("region"))[:10]:
        functions = np.column_stack(
            [np.interp(rows["date"], model.grid, function) for function in model.eigenfunctions.T]
        )
        residuals = rows["value"] - np.interp(rows["date"], model.nodes, model.node_mean)
        cross_covariance, noise = functions * model.eigenvalues, model.noise_variance * np.eye(len(rows))
        expected = cross_covariance.T @ np.linalg.solve(cross_covariance @ functions.T + noise, residuals)
        np.testing.assert_allclose(fit.scores.loc[region], expected[:2], rtol=1e-8)
        likelihood = multivariate_normal(cov=cross_covariance[:, :2] @ functions[:, :2].T + noise).logpdf(
            residuals
        )
        assert fit.conditional_scores.deviances[region, 1] == pytest.approx(-2 * likelihood)


def test_binned_smoothers_match_exact_local_linear_fits():
    curves = simulate_sparse(np.random.default_rng(1)).table
    fit = ec.fpca(curves, bandwidth_mean=8, bandwidth_covariance=10, resamples=0)
    model = fit.model
    pairs = curves.assign(value=curves["value"] - np.interp(curves["date"], model.nodes, model.node_mean))
    pairs = pairs.merge(pairs, on="region").query("date_x != date_y")

    def fit_local_intercept(offsets, values, bandwidth):
        root_weights = np.exp(-(offsets**2).sum(axis=1) / (4 * bandwidth**2))
        simulate = np.column_stack([np.ones(len(values)), offsets])
        return np.linalg.lstsq(simulate * root_weights[:, None], values * root_weights)[0][0]

    for first, second in ((5, 90), (30, 30), (50, 70)):
        point = model.grid[[first, second]]
        mean = fit_local_intercept(curves[["date"]].to_numpy() - point[0], curves["value"], 8)
        product = fit_local_intercept(
            pairs[["date_x", "date_y"]].to_numpy() - point, pairs["value_x"] * pairs["value_y"], 10
        )
        assert model.mean[first] == pytest.approx(mean, rel=2e-3)
        assert model.covariance[first, second] == pytest.approx(product, abs=2e-3 * model.covariance.max())
