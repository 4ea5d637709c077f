"""Arrays, wide frames, plots and scikit-learn's estimators."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import epicurves as ec

RNG = np.random.default_rng(0)
GROUPS, HEIGHTS = np.arange(48) % 2, RNG.uniform(20, 40, 48)
PEAKS = 10 + 9 * GROUPS + RNG.normal(0, 0.7, 48)
CURVES = (
    2
    + HEIGHTS[:, None] * np.exp(-(((np.arange(30) - PEAKS[:, None]) / 5) ** 2))
    + RNG.normal(0, 0.4, (48, 30))
)
SPARSE = np.where(RNG.random(CURVES.shape) < 0.6, np.nan, CURVES)
NAMES = [f"r{number}" for number in RNG.permutation(48)]
WIDE = pd.DataFrame(CURVES, NAMES, pd.date_range("2024-01-01", periods=30))


def test_all_input_formats_preserve_row_order():
    long = WIDE.stack().rename_axis(["region", "date"]).rename("value").reset_index()
    from_csv = WIDE.rename(columns=lambda day: f"{day:%Y-%m-%d}").rename_axis("region").reset_index()
    fits = [ec.fpca(form, resamples=0) for form in (WIDE, long, from_csv)]
    for fit in fits:
        assert list(fit.scores.index) == list(fit.depth.index) == list(fit.fitted["region"].unique()) == NAMES
        pd.testing.assert_frame_equal(fit.scores, fits[0].scores)
    np.testing.assert_allclose(fits[0].fitted["fitted"].to_numpy().reshape(48, -1)[:, ::2], CURVES, atol=2)
    assert np.corrcoef(ec.fpca(CURVES, resamples=0).scores[1], fits[0].scores[1])[0, 1] > 0.999
    groups = ec.cluster(WIDE, resamples=0)
    assert list(groups.labels.index) == list(groups.timing.index) == NAMES
    assert adjusted_rand_score(GROUPS, groups.labels) == 1


@pytest.mark.parametrize(
    ("curves", "message"),
    [
        (WIDE.T, "transpose"),
        (CURVES[0], r"shape \(30,\)"),
        (WIDE.set_axis(["r"] * 48), "two rows for r"),
        (WIDE.rename(columns=lambda day: f"{day:%d/%m/%Y}"), "column label holds '01/01/2024'"),
    ],
)
def test_malformed_wide_input_is_rejected(curves, message):
    with pytest.raises(ec.InputError, match=message):
        ec.fpca(curves)


@pytest.mark.parametrize("curves", [CURVES, WIDE], ids=["array", "dates"])
def test_results_have_short_repr_and_plots(curves):
    fits = {
        ec.fpca(curves, resamples=5).plot: [
            "modes",
            "eigenfunctions",
            "scores",
            "fitted-curves",
            "mean-and-covariance",
        ],
        ec.cluster(curves, resamples=5).plot: ["curves", "checks", "map", "timing"],
    }
    for plot, figures in fits.items():
        assert len(repr(plot.__self__)) < 120
        assert all(plot(figure).axes[0].has_data() for figure in figures)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [ec.FPCA(n_components=3), ec.CurveMixture(n_clusters=2, starts=5)], ids=repr
)
def test_estimators_pass_scikit_learn_checks(estimator):
    assert {result["status"] for result in check_estimator(estimator)} <= {"passed", "skipped"}


def test_grid_search_selects_n_components_of_sparse_curves():
    pipeline = make_pipeline(ec.FPCA(), LinearRegression())
    search = GridSearchCV(pipeline, {"fpca__n_components": [1, 4]}, cv=2).fit(SPARSE, HEIGHTS)
    assert search.best_params_ == {"fpca__n_components": 4} and search.best_score_ > 0.7
    transformer = search.best_estimator_[0]
    restored = transformer.inverse_transform(transformer.transform(SPARSE))
    interpolated = pd.DataFrame(SPARSE).interpolate(axis=1, limit_direction="both").to_numpy()
    assert np.std(restored - CURVES) < np.std(interpolated - CURVES) / 2
    assert not transformer.transform(np.full((1, 30), np.nan)).any()


@pytest.mark.parametrize("by", ["auto", "shape"])
def test_grid_search_selects_two_clusters_and_predicts_new_curves(by):
    search = GridSearchCV(ec.CurveMixture(by=by, starts=5), {"n_clusters": [1, 2]}, cv=2).fit(CURVES[:36])
    assert search.best_params_ == {"n_clusters": 2}
    assert adjusted_rand_score(GROUPS, [*search.best_estimator_.labels_, *search.predict(SPARSE[36:])]) == 1


def test_fpca_random_state_seeds_the_bootstrap():
    def fit_components(random_state):
        return ec.FPCA(2, resamples=5, random_state=random_state).fit(CURVES).result_.components

    assert fit_components(1).equals(ec.fpca(CURVES, components=2, resamples=5, seed=1).components)
    assert fit_components(np.random.RandomState(0)).equals(fit_components(np.random.RandomState(0)))
    assert not fit_components(None).equals(fit_components(1))


@pytest.mark.parametrize("n_components", [0, 1.5, "bic"])
def test_invalid_n_components_is_rejected(n_components):
    with pytest.raises(ec.InputError, match="n_components must be"):
        ec.FPCA(n_components).fit(CURVES)


def test_importing_a_method_loads_neither_matplotlib_nor_scikit_learn():
    code = "import sys; from epicurves import cluster; print({'matplotlib', 'sklearn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
