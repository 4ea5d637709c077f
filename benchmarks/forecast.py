"""Time the default forecaster at one origin: `python -m benchmarks.forecast`."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.harness import print_timing, time_function
from epicurves import forecast

# The number of weeks before the last date of the first vintage.
INITIAL_WEEK_COUNT = 50


def prepare_forecast(region_count: int, date_count: int, step_days: int, horizon: int) -> Callable[[], int]:
    rng = np.random.default_rng(0)
    days = np.arange(date_count) * step_days
    waves = np.exp(1.5 * np.sin(days / 30 + rng.normal(0, 0.5, (region_count, 1))))
    counts = rng.poisson(waves * rng.lognormal(2, 1.5, (region_count, 1)) * step_days)
    history = pd.DataFrame(
        {
            "region": np.repeat([f"region {number}" for number in range(region_count)], date_count),
            "date": np.tile(pd.Timestamp("2020-01-04") + pd.to_timedelta(days, "D"), region_count),
            "value": counts.ravel(),
        }
    )
    return lambda: len(forecast(history, horizon=horizon, total=True))


def prepare_forecast_with_vintages(region_count: int, vintage_count: int) -> Callable[[], int]:
    """Each vintage holds the whole series so far, of counts and an indicator with reporting delays."""
    rng, week_count = np.random.default_rng(0), INITIAL_WEEK_COUNT + vintage_count
    waves = np.exp(1.5 * np.sin(np.arange(week_count + 2) / 4 + rng.normal(0, 0.5, (region_count, 1))))
    counts = rng.poisson(waves * rng.lognormal(4, 1, (region_count, 1)))
    vintage, region, week = np.indices((vintage_count, region_count, week_count)).reshape(3, -1)
    last_week = vintage + INITIAL_WEEK_COUNT
    last_week, region, week = (indices[week <= last_week] for indices in (last_week, region, week))
    dates = pd.date_range("2020-01-04", periods=week_count, freq="7D")
    reported_proportion = 1 - 0.3 * 0.4 ** (last_week - week)
    keys = pd.DataFrame({"region": region.astype(str), "date": dates[week], "as_of": dates[last_week]})
    history = keys.assign(value=np.round(counts[region, week] * reported_proportion))
    indicators = keys.assign(visits=np.round(5 * counts[region, week + 2] * reported_proportion))
    return lambda: len(forecast(history, indicators=indicators))


def main() -> None:
    for case in [(52, 150, 7, 4), (3340, 165, 7, 4), (3340, 1158, 1, 28)]:
        region_count, date_count, step_days, horizon = case
        unit = "weeks" if step_days == 7 else "days"
        label = f"Forecast of {region_count:,} regions from {date_count:,} {unit}, {horizon} ahead"
        print_timing(label, time_function(prepare_forecast, *case))
    label = "Nowcast and forecast of 52 regions, with 100 vintages and an indicator"
    print_timing(label, time_function(prepare_forecast_with_vintages, 52, 100))


if __name__ == "__main__":
    main()
