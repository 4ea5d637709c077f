"""Spatially autocorrelated epidemics and weather, with a known correlation between them.

`regions` is a table of region, longitude, latitude and population. `correlation_range` is in degrees.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

from epicurves.core.bundle import ROOT
from epicurves.pipeline.datasets import load_dataset
from epicurves.pipeline.study import read_study

DAY_COUNT = 100
CORRELATION_RANGE = 0.15
# The proportion of a field's variance that is spatially uncorrelated.
NUGGET = 0.15
# Daily weather anomalies are AR(1). This pair gives them variance 1.
WEATHER_AUTOCORRELATION, WEATHER_INNOVATION_SD = 0.8, 0.6


def simulate_regions(
    rng: np.random.Generator, region_count: int, population_range: tuple[float, float] = (5e5, 2e7)
) -> pd.DataFrame:
    """Draw regions uniformly in a square of one degree, with log-uniform populations."""
    longitude, latitude = rng.random((2, region_count))
    population = np.exp(rng.uniform(*np.log(population_range), region_count)).round()
    return pd.DataFrame(
        {
            "region": range(region_count),
            "longitude": longitude,
            "latitude": latitude,
            "population": population,
        }
    )


def compute_matern_factor(points: np.ndarray | pd.DataFrame, correlation_range: float) -> np.ndarray:
    """Compute the Cholesky factor of a Matérn 3/2 correlation with a nugget, for points of shape (n, 2)."""
    distances = 3**0.5 * cdist(points, points) / correlation_range
    matern = (1 - NUGGET) * (1 + distances) * np.exp(-distances)
    return np.linalg.cholesky(matern + NUGGET * np.eye(len(points)))


def simulate_fields(
    rng: np.random.Generator,
    regions: pd.DataFrame,
    field_count: int,
    correlation_range: float = CORRELATION_RANGE,
) -> np.ndarray:
    """Draw independent Gaussian random fields of variance 1. Shape (field_count, region_count)."""
    factor = compute_matern_factor(regions[["longitude", "latitude"]], correlation_range)
    return rng.normal(size=(field_count, len(regions))) @ factor.T


def mix_fields(driver: np.ndarray, noise: np.ndarray, correlation: float) -> np.ndarray:
    """Combine two independent fields of variance 1 into one that has `correlation` with `driver`."""
    return correlation * driver + (1 - correlation**2) ** 0.5 * noise


def draw_counts(
    rng: np.random.Generator, rates: np.ndarray, regions: pd.DataFrame, dispersion: float = 10
) -> np.ndarray:
    """Draw negative binomial counts from `rates` per 100,000, of shape (region_count, date_count)."""
    expected = rates * regions[["population"]].to_numpy() / 1e5
    return rng.poisson(expected * rng.gamma(dispersion, 1 / dispersion, expected.shape)).astype(float)


def compute_rates(counts: np.ndarray, regions: pd.DataFrame) -> np.ndarray:
    """Convert `counts` of shape (region_count, date_count) to rates per 100,000."""
    return counts / regions[["population"]].to_numpy() * 1e5


def simulate_epidemic(
    rng: np.random.Generator, regions: pd.DataFrame, correlation_range: float = CORRELATION_RANGE
) -> tuple[np.ndarray, np.ndarray]:
    """Return the daily counts of one wave, and the field that determines its size in each region."""
    size, peak, width = simulate_fields(rng, regions, 3, correlation_range)[..., None]
    days_from_peak = np.arange(DAY_COUNT) - DAY_COUNT / 2 - 8 * peak
    wave = np.exp(-0.5 * (days_from_peak / (12 * np.exp(0.2 * width))) ** 2)
    return draw_counts(rng, np.exp(0.4 * size) * (1 + 30 * wave), regions), size[:, 0]


def simulate_weather(
    rng: np.random.Generator,
    regions: pd.DataFrame,
    driver: np.ndarray,
    correlation: float,
    day_count: int = DAY_COUNT,
    correlation_range: float = CORRELATION_RANGE,
) -> np.ndarray:
    """Draw seasonal daily temperatures whose regional mean has `correlation` with the field `driver`."""
    level, amplitude, *innovations = simulate_fields(rng, regions, 2 + day_count, correlation_range)
    innovations[0] /= WEATHER_INNOVATION_SD  # starts the process in its stationary distribution
    anomalies = lfilter([WEATHER_INNOVATION_SD], [1, -WEATHER_AUTOCORRELATION], np.array(innovations).T)
    mean = 12 + 5 * mix_fields(driver, level, correlation)[:, None]
    season = (8 + 2 * amplitude[:, None]) * np.cos(np.pi * np.arange(day_count) / day_count)
    return mean - season + 3 * anomalies


def simulate_region_table(
    rng: np.random.Generator,
    region_count: int,
    correlation: float = 0,
    correlation_range: float = CORRELATION_RANGE,
) -> pd.DataFrame:
    """Draw regions with predictors a, b and c, and a rate y whose logarithm has `correlation` with a."""
    regions = simulate_regions(rng, region_count)
    a, b, c, noise = simulate_fields(rng, regions, 4, correlation_range)
    rates = 2000 * np.exp(0.4 * mix_fields(a, noise, correlation))
    counts = draw_counts(rng, rates[:, None], regions, dispersion=1e4)
    return regions.assign(a=a, b=b, c=np.exp(c), y=compute_rates(counts, regions)[:, 0])


@cache
def load_us_states() -> tuple[pd.DataFrame, np.ndarray]:
    """Return the 50 states as `regions`, and their daily cases from 1 April to 15 August 2020."""
    dataset = load_dataset(read_study(ROOT / "config.yaml").datasets["states-in-full"], ROOT)
    cases = dataset.panel.pivot(index="region", columns="date", values="cases")
    cases = cases.loc[:, "2020-04-01":"2020-08-15"]
    regions = dataset.regions.set_index("region").loc[cases.index, ["longitude", "latitude", "population"]]
    return regions.reset_index(drop=True).reset_index(names="region"), cases.to_numpy(float)
