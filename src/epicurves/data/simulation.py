"""A seeded outbreak in a fictitious country, with a known truth for every method to recover."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from epicurves.core.tasks import create_rng
from epicurves.data.settings import Simulation

FIRST_DATE = "2024-01-01"
# Daily cases per person outside any wave.
BASE_RATE = 20e-5
# Each group's waves: peak time and SD as proportions of the period, and height as a multiple of BASE_RATE.
WAVES = {
    "early": [(0.24, 0.10, 3.0)],
    "twin": [(0.12, 0.05, 1.6), (0.52, 0.07, 3.2)],
    "late": [(0.76, 0.10, 3.0)],
}
# Log rate ratios per SD: of dryness on cases, and of log population density on the case fatality ratio.
DRY_AIR_EFFECT = 0.4
DENSITY_EFFECT = 0.45
CASE_FATALITY_RATIO = 0.02
DAYS_TO_DEATH = 7
# The side of a region, in degrees.
CELL_DEGREES = 0.6
KM_PER_DEGREE = 111.195
# Region names combine a stem and an ending.
STEMS = "Al Bel Cor Dun El Fen Gar Hal Ist Jor Kel Lor Mar Nor Or Pel Quen Ros Sel Tor".split()  # noqa: SIM905
ENDINGS = "ava dor essa heim ia mont ovia rin stad wick".split()  # noqa: SIM905


@dataclass(frozen=True)
class Outbreak:
    """A simulated outbreak and its truth.

    The groups differ in the timing of their waves. Deaths follow a region's own cases a week later, and are
    more likely at high population density: `density.high ⇒ deaths.high` across regions. Dry days raise cases:
    `humidity.low ⇒ cases.high` within each region. Temperature has no effect.
    """

    counts: pd.DataFrame
    """region, date, cases, deaths: incident counts as reported, with the anomalies."""
    true_counts: pd.DataFrame
    """The same without the anomalies."""
    regions: pd.DataFrame
    """region, code, population, area, longitude, latitude."""
    covariates: pd.DataFrame
    """region, date, temperature (°C), humidity (%)."""
    outlines: pd.DataFrame
    """region, ring, longitude, latitude."""
    groups: pd.Series
    """Each region's planted group."""
    faults: pd.DataFrame
    """region, date, measure, problem: as the quality table should list them."""


def simulate(settings: Simulation, seed: int = 0) -> Outbreak:
    """Simulate daily cases, deaths and weather in regions that form three groups.

    Parameters
    ----------
    settings : Simulation
        The numbers of regions and days.
    seed : int, default=0
        Used unless `settings` has a seed.

    Returns
    -------
    outbreak : Outbreak

    Examples
    --------
    >>> simulate(Simulation()).groups.value_counts().tolist()
    [12, 12, 12]
    """
    rng = create_rng(seed if settings.seed is None else settings.seed)
    region_count, day_count = settings.regions, settings.days
    names = _draw_names(region_count, rng)
    regions, outlines = _draw_regions(names, rng)
    # Regions are laid out row by row, so the groups are bands from south to north.
    groups = np.array(list(WAVES))[np.arange(region_count) * len(WAVES) // region_count]

    time = np.arange(-DAYS_TO_DEATH, day_count) / day_count
    dryness = 0.6 * _draw_weather_anomalies(1, len(time), rng) + 0.8 * _draw_weather_anomalies(
        region_count, len(time), rng
    )
    humidity = np.clip(60 - 11 * dryness, 5, 100)
    climate = rng.normal(0, 3, (region_count, 1))
    temperature = climate + 14 - 9 * np.cos(2 * np.pi * time * day_count / 365)
    temperature += 2.5 * _draw_weather_anomalies(region_count, len(time), rng)

    rate = np.array([_draw_waves(WAVES[group], time, rng) for group in groups])
    expected = regions[["population"]].to_numpy() * BASE_RATE * rate * np.exp(DRY_AIR_EFFECT * dryness)
    cases = rng.poisson(expected)
    log_density = np.log(regions["population"] / regions["area"]).to_numpy()[:, None]
    fatality = CASE_FATALITY_RATIO * np.exp(
        DENSITY_EFFECT * (log_density - log_density.mean()) / log_density.std()
    )
    deaths = rng.binomial(cases[:, :-DAYS_TO_DEATH], fatality).astype(float)

    dates = pd.date_range(FIRST_DATE, periods=day_count)
    true_cases = cases[:, DAYS_TO_DEATH:].astype(float)
    reported, anomalies = _add_reporting_anomalies(true_cases, rng)

    def build_long_table(**columns: np.ndarray) -> pd.DataFrame:
        keys = {"region": np.repeat(names, day_count), "date": np.tile(dates, region_count)}
        table = pd.DataFrame(
            keys | {name: values[:, -day_count:].ravel() for name, values in columns.items()}
        )
        return table.sort_values(["region", "date"], ignore_index=True)

    return Outbreak(
        counts=build_long_table(cases=reported, deaths=deaths),
        true_counts=build_long_table(cases=true_cases, deaths=deaths),
        regions=regions.sort_values("region", ignore_index=True),
        covariates=build_long_table(temperature=temperature.round(1), humidity=humidity.round(1)),
        outlines=outlines,
        groups=pd.Series(groups, pd.Index(names, name="region"), name="group").sort_index(),
        faults=pd.DataFrame(
            [(names[row], dates[day], "cases", problem) for row, day, problem in anomalies],
            columns=["region", "date", "measure", "problem"],
        ),
    )


def _draw_names(region_count: int, rng: np.random.Generator) -> list[str]:
    base_names = rng.permutation([stem + ending for stem in STEMS for ending in ENDINGS])
    repetitions, positions = np.divmod(np.arange(region_count), len(base_names))
    return [
        f"{base_names[index]} {repetition + 1}" if repetition else str(base_names[index])
        for repetition, index in zip(repetitions, positions, strict=True)
    ]


def _draw_regions(names: list[str], rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw quadrilateral regions on a jittered lattice, in the Atlantic at the equator."""
    region_count = len(names)
    side = int(np.ceil(np.sqrt(region_count)))
    lattice = np.stack(np.meshgrid(np.arange(side + 1), np.arange(side + 1)), axis=-1)
    corners = (lattice - side / 2 + rng.uniform(-0.27, 0.27, lattice.shape)) * CELL_DEGREES + [-25, 0]
    row, column = np.divmod(np.arange(region_count), side)
    rings = corners[row[:, None] + [0, 0, 1, 1, 0], column[:, None] + [0, 1, 1, 0, 0]]
    east, north = rings[..., 0], rings[..., 1]
    area = (east[:, :-1] * north[:, 1:] - east[:, 1:] * north[:, :-1]).sum(axis=1) / 2 * KM_PER_DEGREE**2
    regions = pd.DataFrame(
        {
            "region": names,
            "code": names,
            "population": (area * rng.lognormal(np.log(300), 0.6, region_count)).round(-3),
            "area": area.round(),
            "longitude": east[:, :-1].mean(axis=1),
            "latitude": north[:, :-1].mean(axis=1),
        }
    )
    outlines = pd.DataFrame(
        {
            "region": np.repeat(names, 5),
            "ring": np.repeat(np.arange(region_count), 5),
            "longitude": east.ravel(),
            "latitude": north.ravel(),
        }
    )
    return regions, outlines.sort_values("region", kind="stable", ignore_index=True)


def _draw_weather_anomalies(region_count: int, day_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw Gaussian-smoothed noise of unit variance, correlated over about a week."""
    kernel = np.exp(-0.5 * (np.arange(-8, 9) / 2.5) ** 2)
    noise = rng.standard_normal((region_count, day_count + len(kernel) - 1))
    return (
        np.lib.stride_tricks.sliding_window_view(noise, len(kernel), axis=1) @ kernel / np.linalg.norm(kernel)
    )


def _draw_waves(
    waves: list[tuple[float, float, float]], time: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    delay, size = rng.normal(0, 0.012), rng.lognormal(0, 0.08)
    peaks, widths, heights = np.array(waves).T
    return size * (1 + np.exp(-0.5 * ((time[:, None] - peaks - delay) / widths) ** 2) @ heights)


def _add_reporting_anomalies(
    cases: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[int, int, str]]]:
    """Add one anomaly of each type, each to a different region. Return the row, day and type of each."""
    reported, day_count = cases.copy(), cases.shape[1]
    backlog_row, revision_row, gap_row, weekly_row = rng.choice(len(cases), 4, replace=False)
    backlog_day, revision_day, gap_day, switch_day = (
        day_count // 2,
        day_count * 3 // 5,
        day_count // 3,
        day_count - 42,
    )

    delayed = (0.4 * cases[backlog_row, backlog_day - 28 : backlog_day]).round()
    reported[backlog_row, backlog_day - 28 : backlog_day] -= delayed
    reported[backlog_row, backlog_day] += delayed.sum()

    duplicates = (0.15 * cases[revision_row, revision_day - 28 : revision_day]).round()
    reported[revision_row, revision_day - 28 : revision_day] += duplicates
    reported[revision_row, revision_day] -= duplicates.sum()

    reported[gap_row, gap_day : gap_day + 3] = np.nan

    reported[weekly_row, switch_day:] = 0
    reported[weekly_row, switch_day + 6 :: 7] = cases[weekly_row, switch_day:].reshape(-1, 7).sum(axis=1)
    return reported, [
        (backlog_row, backlog_day, "backlog spike"),
        (revision_row, revision_day, "falling total"),
        (gap_row, gap_day, "gap"),
        (weekly_row, switch_day, "change of rhythm"),
    ]
