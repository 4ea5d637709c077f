"""The run time of the spatial tests, against calls without coordinates and against a dense method."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

import epicurves as ec
from benchmarks.harness import print_timing, time_function
from benchmarks.simulated_maps import (
    compute_rates,
    simulate_epidemic,
    simulate_region_table,
    simulate_regions,
    simulate_weather,
)
from epicurves.stats.monte_carlo import ALPHA
from epicurves.stats.sign_flip import run_sign_flip_test
from epicurves.stats.spatial_design import build_spatial_design

DRAW_COUNT = 999
PLANTED_CORRELATION = 0.8
STATE_COUNT, COUNTY_COUNT = 50, 3340


def prepare_fcca(region_count: int, use_coordinates: bool) -> Callable[[], float]:
    rng, fcca = np.random.default_rng(0), ec.fcca
    regions = simulate_regions(rng, region_count)
    counts, size = simulate_epidemic(rng, regions)
    curves = compute_rates(counts, regions), simulate_weather(rng, regions, size, PLANTED_CORRELATION)
    return lambda: fcca(*curves, places=regions if use_coordinates else None).p_value


def prepare_rules(region_count: int, use_coordinates: bool) -> Callable[[], float]:
    table = simulate_region_table(np.random.default_rng(0), region_count, PLANTED_CORRELATION)
    mine_rules, coordinates = ec.mine_rules, table if use_coordinates else None
    return lambda: float(mine_rules(table, ["y"], factors=list("abc"), places=coordinates)["p_value"].min())


def prepare_sign_flip_test(region_count: int) -> Callable[[], float]:
    table = simulate_region_table(np.random.default_rng(0), region_count, PLANTED_CORRELATION)
    first, second = table["a"].to_numpy(), table["y"].to_numpy()
    return lambda: run_sign_flip_test(build_spatial_design(table), first, second, 0, DRAW_COUNT).p_value


def prepare_moran_randomization(region_count: int) -> Callable[[], float]:
    """Moran spectral randomization: random signs for the eigenvectors of a doubly centred weight matrix."""
    rng = np.random.default_rng(0)
    table = simulate_region_table(rng, region_count, PLANTED_CORRELATION)

    def compute_p_value() -> float:
        coordinates = table[["longitude", "latitude"]]
        distances = cdist(coordinates, coordinates)
        weights = np.exp(-distances / np.median(distances))
        weights -= weights.mean(axis=0)
        weights -= weights.mean(axis=1, keepdims=True)
        centred = table[["a", "y"]] - table[["a", "y"]].mean()
        products = (np.linalg.eigh(weights)[1].T @ centred.to_numpy()).prod(axis=1)
        null_distribution = rng.choice([-1.0, 1.0], (DRAW_COUNT, region_count)) @ products
        return float(1 + (abs(null_distribution) >= abs(products.sum())).sum()) / (1 + DRAW_COUNT)

    return compute_p_value


def main() -> None:
    tasks = {"Canonical correlation of 100 days": prepare_fcca, "Rules of 3 factors": prepare_rules}
    for region_count in (STATE_COUNT, COUNTY_COUNT):
        for name, prepare in tasks.items():
            timing = time_function(prepare, region_count, True)
            assert timing.result <= ALPHA, f"{name}: the planted association is not significant"
            label = f"{name}, {region_count:,} regions with coordinates"
            print_timing(label, timing, time_function(prepare, region_count, False), "without coordinates")
    print_timing(
        f"Sign-flip test of two variables, {COUNTY_COUNT:,} regions",
        time_function(prepare_sign_flip_test, COUNTY_COUNT),
        time_function(prepare_moran_randomization, COUNTY_COUNT, repeats=1),
        "Moran spectral randomization",
    )


if __name__ == "__main__":
    main()
