"""The stages of the default forecaster that are fitted to its own past errors."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from epicurves.forecasting.baselines import forecast_baseline
from epicurves.forecasting.scores import compute_wis

LEVELS = [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]
MEDIAN_INDEX = LEVELS.index(0.5)


def forecast_origins(values, origins, step, horizon, model=ec.forecast, **options):
    """Forecast from the values before each origin. The axes are origin, region, horizon and level."""
    dates = pd.date_range("2021-01-02", periods=values.shape[1], freq=f"{step}D")
    table = pd.DataFrame(values.T, dates.rename("date")).melt(var_name="region", ignore_index=False)
    table = table.reset_index().astype({"region": str})
    forecasts = [model(table[table["date"] <= dates[end - 1]], horizon, LEVELS, **options) for end in origins]
    return np.stack(
        [forecast["value"].to_numpy().reshape(-1, horizon, len(LEVELS)) for forecast in forecasts]
    )


def get_targets(values, origins, horizon):
    return np.stack([values[:, origin : origin + horizon] for origin in origins])


def simulate_smooth_days(regions, days=150):
    """Simulate daily counts with little noise and no weekday effect, which change by half within a week."""
    rng = np.random.default_rng(0)
    periods, phases = rng.uniform(11, 30, (4, 1, 1)), rng.uniform(0, 7, (4, regions, 1)) / 3
    waves = np.sin(2 * np.pi * np.arange(days) / periods + phases).sum(axis=0)
    return rng.poisson(20_000 * np.exp(waves / 4)).astype(float)


@pytest.mark.parametrize("regions", [1, 8])
def test_smooth_daily_forecast_beats_the_last_day_and_widens_with_the_horizon(regions):
    values, origins = simulate_smooth_days(regions), range(60, 140, 4)
    quantiles = forecast_origins(values, origins, 1, 7, total=True)
    if regions > 1:
        values = np.vstack([values, values.sum(axis=0)])
    observed, last = get_targets(values, origins, 1)[..., 0], values[:, np.array(origins) - 1].T
    tomorrow = quantiles[:, :, 0]
    assert (
        np.abs(tomorrow[..., MEDIAN_INDEX] - observed).sum(axis=0) < np.abs(last - observed).sum(axis=0)
    ).all()
    assert ((tomorrow[..., 0] <= observed) & (observed <= tomorrow[..., -1])).mean() >= 0.9
    widths = (quantiles[..., -1] - quantiles[..., 0]).mean(axis=0)
    assert (widths[:, 0] < widths[:, -1] / 2).all()


def test_noisy_daily_forecast_does_not_track_the_last_day():
    values = np.random.default_rng(1).gamma(10, 100, (5, 150))
    origins = range(60, 140, 4)
    medians = forecast_origins(values, origins, 1, 1)[..., 0, MEDIAN_INDEX]
    assert np.std(medians) < 0.5 * np.std(values)


@pytest.mark.parametrize("factor", [np.nan, 0, 20])
def test_missing_or_outlying_last_day_widens_the_interval(factor):
    values = simulate_smooth_days(8, days=101)
    clean = forecast_origins(values, [100], 1, 1)[0, 0, 0]
    values[0, 99] *= factor
    corrupted = forecast_origins(values, [100], 1, 1)[0, 0, 0]
    assert corrupted[0] < values[0, 100] < corrupted[-1]
    assert np.ptp(corrupted) > 1.5 * np.ptp(clean)


SERIES_WITHOUT_WAVES = {
    "random walk": (lambda rng: 1000 * np.exp(rng.normal(0, 0.05, (2, 56)).cumsum(axis=1)), 1.05),
    "line": (lambda rng: np.tile(100 + 3 * np.arange(56), (2, 1)), 1),
    "constant": (lambda rng: np.full((1, 56), 50), 0.85),
}


@pytest.mark.parametrize("name", SERIES_WITHOUT_WAVES)
def test_series_without_waves_score_as_well_as_the_baseline(name):
    """The baseline is the true model of a random walk, so there a ratio of 1 is optimal."""
    simulate_means, max_relative_wis = SERIES_WITHOUT_WAVES[name]
    rng, origins = np.random.default_rng(2), range(16, 53, 6)
    scores = np.zeros(2)
    for _ in range(8):
        values = rng.poisson(simulate_means(rng)).astype(float)
        quantiles = np.stack(
            [forecast_origins(values, origins, 7, 4, model) for model in (ec.forecast, forecast_baseline)]
        )
        scores += compute_wis(quantiles, LEVELS, get_targets(values, origins, 4)).sum(axis=(1, 2, 3))
    assert scores[0] / scores[1] < max_relative_wis


def test_annually_recurring_dip_is_predicted():
    wave, dips = 1000 * np.exp(np.sin(np.arange(200) / 5)), np.ones(200)
    dips[[34, 87, 139, 191]] = 0.65
    values = np.random.default_rng(3).poisson(wave * dips, (10, 200))
    before, dip, after = (
        forecast_origins(values, [190], 7, 3)[0, :, :, MEDIAN_INDEX].mean(axis=0) / wave[190:193]
    )
    assert dip < 0.9 * min(before, after)
