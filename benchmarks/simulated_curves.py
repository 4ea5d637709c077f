"""Simulated curves with known noise-free values, for the benchmarks and tests of FPCA and FCCA."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

PERIOD = 100.0
# The score variances of dense and of sparse curves.
DENSE_EIGENVALUES = (400, 150, 50)
SPARSE_EIGENVALUES = (400, 150)


@dataclass(frozen=True)
class SimulatedCurves:
    """A long table of observations, and a function from times to the noise-free curves, one per row."""

    table: pd.DataFrame
    evaluate_truth: Callable[[np.ndarray], np.ndarray]


def build_long_table(times: np.ndarray, values: np.ndarray) -> pd.DataFrame:
    """Convert the rows of `values` to the regions 0, 1, ..., and drop missing values."""
    regions = np.repeat(np.arange(len(values)), values.shape[1])
    dates = np.broadcast_to(times, values.shape).ravel()
    return pd.DataFrame({"region": regions, "date": dates, "value": values.ravel()}).dropna()


def evaluate_eigenfunctions(times: np.ndarray, count: int) -> np.ndarray:
    """Evaluate `count` cosines that are orthonormal on the period, along a new last axis."""
    return np.cos(np.pi * np.multiply.outer(times / PERIOD, np.arange(1, count + 1))) * (2 / PERIOD) ** 0.5


def draw_scores(rng: np.random.Generator, region_count: int, variances=DENSE_EIGENVALUES) -> np.ndarray:
    return rng.normal(size=(region_count, len(variances))) * np.sqrt(variances)


def build_curves(scores: np.ndarray, times: np.ndarray, noise: np.ndarray) -> SimulatedCurves:
    """Observe the curves with `scores` at `times`, per curve or common, except where `noise` is NaN."""

    def evaluate_truth(points: np.ndarray) -> np.ndarray:
        mean = 5 + 3 * np.sin(np.pi * points / PERIOD) + 2 * points / PERIOD
        return mean + (evaluate_eigenfunctions(points, scores.shape[1]) * scores[:, None]).sum(axis=-1)

    return SimulatedCurves(build_long_table(times, evaluate_truth(times) + noise), evaluate_truth)


def simulate_dense(
    rng: np.random.Generator, region_count=50, date_count=60, noise_sd=1.0, scores=None
) -> SimulatedCurves:
    """Simulate curves that are all observed at the same evenly spaced times."""
    scores = draw_scores(rng, region_count) if scores is None else scores
    noise = rng.normal(0, noise_sd, (len(scores), date_count))
    return build_curves(scores, np.linspace(0, PERIOD, date_count), noise)


def simulate_sparse(
    rng: np.random.Generator, region_count=100, count_range=(4, 8), noise_sd=0.5, scores=None
) -> SimulatedCurves:
    """Simulate curves that are each observed at a number of uniformly random times within `count_range`."""
    scores = draw_scores(rng, region_count, SPARSE_EIGENVALUES) if scores is None else scores
    min_count, max_count = count_range
    is_observed = np.arange(max_count) < rng.integers(min_count, max_count + 1, (len(scores), 1))
    times = rng.uniform(0, PERIOD, is_observed.shape)
    return build_curves(scores, times, np.where(is_observed, rng.normal(0, noise_sd, times.shape), np.nan))


def simulate_poisson_waves(rng: np.random.Generator, region_count=50, date_count=120) -> SimulatedCurves:
    """Simulate rates of Poisson counts from two waves of random size, date and width, unlike PACE's model."""
    heights = rng.lognormal(3, 0.5, (2, region_count, 1))
    peaks = rng.normal([[[30]], [[70]]], 7, (2, region_count, 1))
    widths = rng.uniform(6, 12, (2, region_count, 1))
    populations = rng.lognormal(1, 1, (region_count, 1))

    def evaluate_truth(points: np.ndarray) -> np.ndarray:
        return 1 + (heights * np.exp(-0.5 * ((points - peaks) / widths) ** 2)).sum(axis=0)

    times = np.linspace(0, PERIOD, date_count)
    rates = rng.poisson(evaluate_truth(times) * populations) / populations
    return SimulatedCurves(build_long_table(times, rates), evaluate_truth)
