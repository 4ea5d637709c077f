"""Simulated histories, and the default forecast of an array as an array."""

import numpy as np
import pandas as pd

import epicurves as ec

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
NAN = np.nan


def build_history(values, step=7):
    """Convert `values`, of shape (region_count, date_count), to a long table with dates `step` days apart."""
    values = np.atleast_2d(np.asarray(values, float))
    dates = pd.date_range("2021-01-02", periods=values.shape[1], freq=f"{step}D")
    names = [f"r{number:03d}" for number in range(len(values))]
    return pd.DataFrame(
        {"region": np.repeat(names, len(dates)), "date": np.tile(dates, len(names)), "value": values.ravel()}
    )


def forecast_array(values, step=7, horizon=4, **options):
    """Return the quantiles at `LEVELS`, of shape (region_count, horizon, level_count)."""
    table = ec.forecast(build_history(values, step), horizon=horizon, quantiles=LEVELS, **options)
    return table["value"].to_numpy().reshape(-1, horizon, len(LEVELS))


def simulate_waves(seed=0, regions=20, weeks=80, period=29, size=300):
    """Simulate Poisson counts whose log mean is a common sinusoid plus a random walk for each region."""
    rng = np.random.default_rng(seed)
    phase = 2 * np.pi * np.arange(weeks) / period + rng.normal(0, 0.3, (regions, 1))
    random_walk = rng.normal(0, 0.06, (regions, weeks)).cumsum(axis=1)
    return rng.poisson(size * np.exp(np.sin(phase) + random_walk + rng.normal(0, 1, (regions, 1)))).astype(
        float
    )
