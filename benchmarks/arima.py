"""Time the ARIMA backtest against statsforecast's AutoARIMA: `python -m benchmarks.arima`.

Both backtest the same simulated series, from the same origins.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.harness import install_peer, print_timing, time_function

# The arguments of `prepare_epicurves` and `prepare_statsforecast`.
CASES = {
    "ARIMA backtest, 40 daily origins of one cumulative count": (1, 157, 1, 40, 13, "cumulative"),
    "ARIMA backtest, 20 regions by 4 origins of 150 weeks": (20, 150, 7, 4, 4, "new"),
    "ARIMA backtest, 20 regions by 1 origin of 1,500 days": (20, 1500, 1, 1, 13, "new"),
    "ARIMA backtest, one region and origin of 1,500 days": (1, 1500, 1, 1, 13, "new"),
}
# The largest acceptable ratio of our mean absolute error to the peer's.
MAX_ERROR_RATIO = 1.1


def simulate_history(region_count: int, date_count: int, step_days: int) -> pd.DataFrame:
    """Simulate Poisson counts whose log mean is a wave, a random walk, noise and a day-of-week effect."""
    rng = np.random.default_rng(0)
    time = np.arange(date_count)
    waves = np.sin(time / 12 + rng.uniform(0, 6, (region_count, 1))) / 2
    random_walk = rng.normal(0, 0.02, waves.shape).cumsum(axis=1)
    weekday_effect = 0.1 * np.sin(2 * np.pi * time * step_days / 7)
    counts = rng.poisson(
        2000 * np.exp(waves + random_walk + weekday_effect + rng.normal(0, 0.05, waves.shape))
    )
    dates = pd.date_range("2021-01-02", periods=date_count, freq=f"{step_days}D")
    regions = np.repeat([f"r{region:02d}" for region in range(region_count)], date_count)
    return pd.DataFrame(
        {"region": regions, "date": np.tile(dates, region_count), "value": counts.ravel() * 1.0}
    )


def prepare_epicurves(
    region_count: int, date_count: int, step_days: int, origin_count: int, horizon: int, counts: str
) -> Callable[[], list]:
    from epicurves import backtest

    history = simulate_history(region_count, date_count, step_days)

    def run_backtest() -> list:
        result = backtest(
            history, ["arima"], baseline="arima", origins=origin_count, origin_step=1, horizon=horizon,
            counts=counts, quantiles=[0.1, 0.5, 0.9],
        )  # fmt: skip
        forecasts = result.forecasts.sort_values(["region", "origin", "date"])
        return forecasts[["point", "actual"]].to_numpy().tolist()

    return run_backtest


def prepare_statsforecast(
    region_count: int, date_count: int, step_days: int, origin_count: int, horizon: int, counts: str
) -> Callable[[], list]:
    from statsforecast import StatsForecast
    from statsforecast.models import AutoARIMA

    history = simulate_history(region_count, date_count, step_days).set_axis(["unique_id", "ds", "y"], axis=1)
    if counts == "cumulative":
        history["y"] = history.groupby("unique_id")["y"].cumsum()

    def run_backtest() -> list:
        result = StatsForecast([AutoARIMA()], freq=f"{step_days}D").cross_validation(
            df=history, h=horizon, n_windows=origin_count, step_size=1, level=[80]
        )
        return result.sort_values(["unique_id", "cutoff", "ds"])[["AutoARIMA", "y"]].to_numpy().tolist()

    return run_backtest


def main() -> None:
    python = install_peer("statsforecast", "statsforecast")
    for label, case in CASES.items():
        timing = time_function(prepare_epicurves, *case)
        peer_timing = time_function(prepare_statsforecast, *case, python=python)
        forecasts, observed = np.transpose(timing.result)
        peer_forecasts, peer_observed = np.transpose(peer_timing.result)
        assert np.array_equal(observed, peer_observed), "the two backtests have different targets"
        # The searches may select different orders, so forecasts agree only to within their error.
        error, peer_error = np.abs(forecasts - observed).mean(), np.abs(peer_forecasts - observed).mean()
        assert np.abs(forecasts - peer_forecasts).mean() < peer_error, (
            "the forecasts differ by more than their error"
        )
        assert error < MAX_ERROR_RATIO * peer_error, (
            f"our error is {error:.4g}, and the peer's {peer_error:.4g}"
        )
        print_timing(label, timing, peer_timing, "statsforecast")


if __name__ == "__main__":
    main()
