"""Size and timing against planted values, with several waves, seasons and monthly data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import epicurves as ec
from benchmarks.simulated_waves import UNEQUAL_DESIGN, simulate_waves

FAST_SETTINGS = {"resamples": 0, "starts": 10, "most_clusters": 4}


def cluster_epidemic(epidemic, **settings):
    return ec.cluster(epidemic.counts, populations=epidemic.regions, **FAST_SETTINGS | settings)


def test_delays_and_sizes_match_the_planted_values():
    epidemic = simulate_waves(np.random.default_rng(0))
    fit, truth = cluster_epidemic(epidemic), epidemic.regions
    assert (fit.timing["days_late"] - (truth["peak"] - truth["peak"].median())).abs().mean() < 1
    assert np.log(fit.timing["size"] / truth["size"]).std() < 0.12
    assert not fit.distinct and fit.waves["wave"].max() == 1


def test_larger_second_wave_forms_a_group_without_biasing_delays():
    epidemic = simulate_waves(np.random.default_rng(0), group_count=2, separation=7, by="second wave")
    fit, truth = cluster_epidemic(epidemic), epidemic.regions
    assert fit.distinct and adjusted_rand_score(truth["group"], fit.labels) == 1
    delays = fit.waves.pivot(index="region", columns="wave", values="days_late")
    assert delays.shape[1] == 2 and delays.corrwith(truth["peak"]).min() > 0.9
    assert abs((fit.timing["days_late"] - truth["peak"]).groupby(truth["group"]).mean().diff()[1]) < 1.5


def test_regions_that_peak_in_succession_have_one_wave():
    assert cluster_epidemic(simulate_waves(np.random.default_rng(0), group_count=3)).waves["wave"].max() == 1


def test_regions_with_few_cases_get_a_cluster_but_no_timing():
    epidemic = simulate_waves(np.random.default_rng(0), group_count=2, separation=7, **UNEQUAL_DESIGN)
    fit = cluster_epidemic(epidemic, resamples=5)
    assert (
        not fit.has_min_cases.all()
        and fit.timing["days_late"].isna().tolist() == (~fit.has_min_cases).tolist()
    )
    assert adjusted_rand_score(epidemic.regions["group"], fit.labels) > 0.9 and fit.stability.notna().all()


@pytest.mark.parametrize("separation", [0, 1.5])
def test_regions_are_clustered_rather_than_seasons(separation):
    rng, (region_indices, season_indices) = np.random.default_rng(0), np.indices((30, 3)).reshape(2, -1)
    peaks = 3 + 2 * season_indices + separation * (region_indices % 2) + rng.normal(0, 0.3, 90)
    counts = rng.poisson(
        300 * (1 + season_indices[:, None]) * np.exp(-(((np.arange(12) - peaks[:, None]) / 1.5) ** 2))
    )
    curves = pd.DataFrame(counts, columns=pd.date_range("2023-01-01", periods=12, freq="MS"))
    seasons = pd.DataFrame({"region": range(90), "place": region_indices, "season": season_indices})
    fit = ec.cluster(curves, kind="count", seasons=seasons, **FAST_SETTINGS)
    assert fit.distinct == bool(separation) and (fit.labels.groupby(region_indices).nunique() == 1).all()
    days = fit.timing["days_late"].groupby(region_indices % 2).mean().diff()[1]
    assert days == pytest.approx(separation * 365 / 12, abs=4)


def test_relocation_reaches_the_same_optimum_from_any_seed():
    curves = np.random.default_rng(0).lognormal(size=(40, 1)) * np.linspace(1, 2, 10)
    settings = {
        "components": 1,
        "clusters": 5,
        "covariance": "separate",
        "shrinkage": 0,
        "variance_floor": 1e-4,
    }

    def find_best_log_likelihood(seed, relocate):
        fit = ec.cluster(
            curves, seed=seed, relocate=relocate, starts=5, short_runs=1, resamples=0, **settings
        )
        return round(fit.optima["log_likelihood"][1], 2)

    plain, relocated = (
        {find_best_log_likelihood(seed, relocate) for seed in range(4)} for relocate in (False, True)
    )
    assert len(plain) > 1 and len(relocated) == 1 and max(relocated) >= max(plain)


def test_high_background_does_not_attenuate_delays():
    peaks = np.linspace(25, 75, 21)
    curves = 100 + 100 * np.exp(-(((np.arange(100) - peaks[:, None]) / 8) ** 2))
    np.testing.assert_allclose(ec.cluster(curves, **FAST_SETTINGS).timing["days_late"], peaks - 50, atol=0.5)
