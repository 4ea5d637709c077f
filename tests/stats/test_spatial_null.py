import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from epicurves.core.errors import InputError
from epicurves.core.tasks import create_rng
from epicurves.stats.kriging import MATERN_KERNELS, NUGGETS, build_candidate_models
from epicurves.stats.monte_carlo import compute_p_values, draw_null_sequentially
from epicurves.stats.sign_flip import run_sign_flip_test
from epicurves.stats.spatial_design import build_spatial_design, validate_coordinates


def simulate_coordinates(count, seed=0):
    longitude, latitude = np.random.default_rng(seed).random((2, count))
    return pd.DataFrame({"region": range(count), "longitude": longitude, "latitude": latitude})


def simulate_random_fields(coordinates, count, rng):
    distances = cdist(*[coordinates[["longitude", "latitude"]]] * 2)
    return rng.multivariate_normal(
        np.zeros(len(distances)), np.exp(-distances / 0.4), count, method="cholesky"
    )


def test_contrasts_of_a_small_map_are_those_of_generalised_least_squares():
    points = np.random.default_rng(0).random((12, 3))
    distances = cdist(points, points)
    min_range = np.median([distances[row, :row].min() for row in range(1, 12)])
    covariance = (1 - NUGGETS[2]) * MATERN_KERNELS[0](distances / min_range) + NUGGETS[2] * np.eye(12)
    model = build_candidate_models(points)[3]
    contrasts, error_basis = model.compute_contrasts(np.eye(12)), null_space(np.ones((1, 12)))
    np.testing.assert_allclose(contrasts @ covariance @ contrasts.T, np.eye(11), atol=1e-10)
    np.testing.assert_allclose(contrasts.sum(axis=1), 0, atol=1e-10)
    expected = np.linalg.slogdet(error_basis.T @ covariance @ error_basis)[1] + np.log(12)
    assert model.log_determinant == pytest.approx(expected)


def test_type_one_error_on_independent_random_fields_is_controlled_only_with_coordinates():
    coordinates, rng = simulate_coordinates(120), np.random.default_rng(1)
    designs = build_spatial_design(coordinates), build_spatial_design(coordinates[["region"]])
    pairs = simulate_random_fields(coordinates, 80, rng).reshape(40, 2, -1)
    spatial_rejections, naive_rejections = (
        sum(run_sign_flip_test(design, *pair, 0).p_value <= 0.05 for pair in pairs) for design in designs
    )
    assert spatial_rejections <= 5 and naive_rejections >= 15
    first, second = pairs[0]
    assert run_sign_flip_test(designs[0], first, first + 2 * second, 0).p_value < 0.01


def test_repeating_regions_over_seasons_does_not_change_the_p_value():
    first, second = np.random.default_rng(2).normal(size=(2, 30))
    single_season = run_sign_flip_test(build_spatial_design(simulate_coordinates(30)), first, second, 0)
    seasons = pd.concat(simulate_coordinates(30).assign(place=range(30), season=year) for year in range(4))
    season_means = np.repeat(10 * np.arange(4), 30)
    four_seasons = run_sign_flip_test(
        build_spatial_design(seasons), np.tile(first, 4) + season_means, np.tile(second, 4) + season_means, 0
    )
    assert (
        four_seasons.statistic == pytest.approx(single_season.statistic)
        and four_seasons.p_value == single_season.p_value
    )


def test_result_is_invariant_to_row_and_group_order():
    longitude, latitude = np.indices((6, 6)).reshape(2, -1)
    grid = pd.DataFrame({"region": range(36), "longitude": longitude, "latitude": latitude})
    rng = np.random.default_rng(3)
    groups, covariate, order = np.eye(3)[rng.integers(3, size=36)], rng.random(36), rng.permutation(36)
    original = run_sign_flip_test(build_spatial_design(grid), groups, covariate, 0)
    permuted = run_sign_flip_test(
        build_spatial_design(grid.iloc[order]), groups[order, ::-1], covariate[order], 0
    )
    assert permuted.statistic == pytest.approx(original.statistic) and permuted.p_value == original.p_value


def test_blocks_are_compact_and_equally_sized_across_the_date_line():
    strip = pd.DataFrame({"region": range(20), "longitude": (np.arange(170, 190) + 180) % 360 - 180})
    folds = build_spatial_design(strip.assign(latitude=0)).assign_blocks(5).reshape(5, 4)
    assert not np.ptp(folds, axis=1).any() and len(set(folds[:, 0])) == 5


def test_a_few_regions_may_lack_coordinates():
    coordinates = simulate_coordinates(20)
    coordinates.loc[:1, "latitude"] = np.nan
    assert (
        run_sign_flip_test(build_spatial_design(coordinates), np.arange(20), np.arange(20), 0).p_value < 0.01
    )
    assert (
        build_spatial_design(coordinates).has_coordinates
        and not build_spatial_design(coordinates[:10]).has_coordinates
    )


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        (simulate_coordinates(9), "no row for 9"),
        (simulate_coordinates(10).drop(columns="latitude"), "lacks latitude"),
        (simulate_coordinates(10).assign(latitude=4e6), "the latitude of '0' is 4000000.0"),
        (simulate_coordinates(10).assign(longitude="longitude"), "the longitude of '0' is longitude"),
        (simulate_coordinates(10).assign(longitude=np.nan), "no coordinates for 0, 1"),
        (simulate_coordinates(10).assign(longitude=0, latitude=0), "the same coordinates"),
        (pd.concat([simulate_coordinates(10), simulate_coordinates(1, seed=1)]), "two positions for 0"),
        (np.zeros((10, 2)), "must be a pandas DataFrame"),
    ],
)
def test_invalid_coordinates_raise_a_specific_error(coordinates, message):
    with pytest.raises(InputError, match=message):
        validate_coordinates(coordinates, range(10))


@pytest.mark.parametrize("true_p_value", [0.03, 0.049, 0.05, 0.051, 0.08])
def test_a_p_value_near_the_threshold_has_the_same_decision_for_all_seeds(true_p_value):
    def draw_null(rng, count):
        return rng.random(count)

    p_values = [
        compute_p_values(
            1 - true_p_value,
            draw_null_sequentially(1 - true_p_value, draw_null(create_rng(seed), 199), draw_null),
        )
        for seed in range(40)
    ]
    assert len({p <= 0.05 for p in p_values}) == 1
    assert np.median(p_values) == pytest.approx(true_p_value, abs=0.012)


def test_a_decided_test_keeps_its_initial_draws():
    initial_draws = np.linspace(0, 1, 199)
    assert draw_null_sequentially([0.5, 2], initial_draws, None) is initial_draws
