"""Cases and weather with a common seasonality, with or without a planted effect of weather on cases."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.simulated_maps import compute_matern_factor


class TimeScale(NamedTuple):
    """The parameters of a simulation that depend on its sampling frequency.

    Attributes
    ----------
    frequency : str
        A pandas frequency string.
    periods_per_year : float
    weather_autocorrelation : float
        The AR(1) coefficient of temperature anomalies.
    incidence_autocorrelation : float
        The coefficient of the AR(1) filter that is applied twice to give the noise in log incidence.
    effect_lags : (int, int)
        The first and last lag of the planted effect.
    """

    frequency: str
    periods_per_year: float
    weather_autocorrelation: float
    incidence_autocorrelation: float
    effect_lags: tuple[int, int]


DAILY = TimeScale("D", 365, 0.8, 0.95, (5, 14))
WEEKLY = TimeScale("7D", 52.18, 0.5, 0.7, (4, 8))
MONTHLY = TimeScale("MS", 12, 0.4, 0.4, (2, 3))
ANOMALY_SD = 4  # °C
# Of regions in the unit square.
CORRELATION_RANGE = 0.4
BURN_IN_LENGTH = 200


def build_long_table(dates: pd.DatetimeIndex, **columns: np.ndarray) -> pd.DataFrame:
    """Stack `columns` of shape (region_count, date_count), with regions numbered from 0."""
    region_count = len(next(iter(columns.values())))
    keys = {"region": np.arange(region_count).repeat(len(dates)), "date": np.tile(dates, region_count)}
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})


def simulate_seasonal_table(
    rng: np.random.Generator,
    time_scale: TimeScale = DAILY,
    region_count: int = 10,
    year_count: float = 2,
    effect: float = 0,
    rate: float = 10,
    factor_count: int = 1,
) -> pd.DataFrame:
    """Simulate overdispersed cases and temperatures, both autocorrelated in space and time.

    Parameters
    ----------
    rng : Generator
    time_scale : TimeScale, default=DAILY
    region_count : int, default=10
    year_count : float, default=2
    effect : float, default=0
        The change in log incidence when the mean temperature over `effect_lags` is 1 SD below normal.
    rate : float, default=10
        The baseline incidence per unit of population. Populations are from 5 to 200.
    factor_count : int, default=1
        The number of temperature columns. Only the first has an effect.

    Returns
    -------
    table : DataFrame
        region, date, cases, temperature, temperature1, ... Its `attrs["total"]` is the true cumulative effect
        of 1 °C.
    """
    date_count = round(year_count * time_scale.periods_per_year)
    spatial_factor = compute_matern_factor(rng.random((region_count, 2)), CORRELATION_RANGE)

    def draw_autoregression(*coefficients: float) -> np.ndarray:
        values = spatial_factor @ rng.standard_normal((region_count, date_count + BURN_IN_LENGTH))
        for coefficient in coefficients:
            values = lfilter([1], [1, -coefficient], values)
        return values[:, BURN_IN_LENGTH:] / values[:, BURN_IN_LENGTH:].std()

    time = np.arange(date_count)
    season = np.cos(2 * np.pi * (time / time_scale.periods_per_year - 0.04))
    anomalies = [
        ANOMALY_SD * draw_autoregression(time_scale.weather_autocorrelation) for _ in range(factor_count)
    ]
    exposure = -_compute_lagged_mean(anomalies[0], *time_scale.effect_lags)
    weekday_effect = 0.2 * np.cos(2 * np.pi * time / 7) if time_scale is DAILY else 0
    noise = 0.6 * draw_autoregression(*2 * [time_scale.incidence_autocorrelation])
    log_risk = season + noise + weekday_effect + effect * exposure / exposure.std()
    population = np.exp(rng.uniform(np.log(5), np.log(200), (region_count, 1)))
    cases = rng.poisson(rate * population * np.exp(log_risk) * rng.gamma(20, 1 / 20, log_risk.shape))
    weather = {
        f"temperature{index or ''}": rng.normal(12, 4, (region_count, 1)) - 10 * season + anomaly
        for index, anomaly in enumerate(anomalies)
    }
    dates = pd.date_range("2010-01-01", periods=date_count, freq=time_scale.frequency)
    table = build_long_table(dates, cases=cases, **weather)
    table.attrs["total"] = -effect / exposure.std()
    return table


def _compute_lagged_mean(values: np.ndarray, first_lag: int, last_lag: int) -> np.ndarray:
    lag_count = last_lag - first_lag + 1
    return lfilter(np.r_[np.zeros(first_lag), np.ones(lag_count)] / lag_count, 1, values)
