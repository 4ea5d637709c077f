"""Simulated counts of one or two waves in regions of unequal size, with optional groups and outbreaks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.simulated_curves import build_long_table
from benchmarks.simulated_maps import draw_counts, simulate_fields, simulate_regions

DAY_COUNT = 120
DATES = pd.date_range("2021-01-01", periods=DAY_COUNT)
# The distribution of a local outbreak's cases over its days.
OUTBREAK_PROFILE = [0.1, 0.35, 0.3, 0.15, 0.1]
# Arguments of `simulate_waves` for very unequal populations, with local outbreaks.
UNEQUAL_DESIGN = {"population_range": (1e3, 1e7), "outbreak_probability": 0.05}


@dataclass(frozen=True)
class Epidemic:
    """Simulated counts and their true parameters.

    Attributes
    ----------
    counts : DataFrame
        region, date, value.
    regions : DataFrame
        region, longitude, latitude, population, and the true group, peak (a day), size and outbreak.
    rates : ndarray of shape (region_count, DAY_COUNT)
        Expected counts per 100,000, without outbreaks.
    """

    counts: pd.DataFrame
    regions: pd.DataFrame
    rates: np.ndarray


def simulate_waves(
    rng: np.random.Generator,
    region_count: int = 50,
    group_count: int = 1,
    separation: float = 5,
    by: str = "timing",
    uniform_peaks: bool = False,
    population_range: tuple[float, float] = (1e5, 1e7),
    outbreak_probability: float = 0,
    correlation_range: float = 0,
) -> Epidemic:
    """Simulate an epidemic whose peak day, size and width vary between regions.

    Parameters
    ----------
    rng : Generator
    region_count, group_count : int
        Region i is in group i mod `group_count`.
    separation : float
        The distance between adjacent groups, in within-group standard deviations.
    by : {"timing", "size", "second wave"}
        The parameter in which groups differ. Only "second wave" gives two waves.
    uniform_peaks : bool
        Whether peak days are uniform rather than normal. Their standard deviation is 6.
    population_range : (float, float)
    outbreak_probability : float
        The probability that a region has 50 to 500 additional cases within 5 days.
    correlation_range : float
        If positive, the parameters are spatially autocorrelated.
    """
    regions = simulate_regions(rng, region_count, population_range)
    if correlation_range:
        draws = simulate_fields(rng, regions, 4, correlation_range)
    else:
        draws = rng.normal(size=(4, region_count))
    z_scores = dict(zip(["timing", "size", "width", "second wave"], draws[..., None], strict=True))
    if uniform_peaks:
        z_scores["timing"] = rng.uniform(-(3**0.5), 3**0.5, (region_count, 1))
    groups = np.arange(region_count) % group_count
    z_scores[by] = z_scores[by] + separation * (groups[:, None] - (group_count - 1) / 2)

    has_second_wave = by == "second wave"
    peak = DAY_COUNT / 2 + 6 * z_scores["timing"] - 20 * has_second_wave
    size, width = np.exp(0.4 * z_scores["size"]), 10 * np.exp(0.2 * z_scores["width"])
    first, second = (np.exp(-0.5 * ((np.arange(DAY_COUNT) - peak - lag) / width) ** 2) for lag in (0, 45))
    second_height = 0.35 * np.exp(0.3 * z_scores["second wave"]) * has_second_wave
    rates = size * (1 + 40 * (first + second_height * second))
    counts = draw_counts(rng, rates, regions)
    has_outbreak = rng.random(region_count) < outbreak_probability
    for index in np.flatnonzero(has_outbreak):
        start = rng.integers(DAY_COUNT - len(OUTBREAK_PROFILE))
        case_count = int(min(50 * 10 ** rng.random(), regions["population"][index] / 5))
        counts[index, start : start + len(OUTBREAK_PROFILE)] += rng.multinomial(case_count, OUTBREAK_PROFILE)
    regions = regions.assign(group=groups, peak=peak.ravel(), size=size.ravel(), outbreak=has_outbreak)
    return Epidemic(build_long_table(DATES.to_numpy(), counts), regions, rates)
