"""Forecast the regions' cumulative total as a functional time series, and backtest it against ARIMA."""

import pandas as pd

from epicurves.core.errors import InputError
from epicurves.core.results import build_summary_table, build_tests_table
from epicurves.core.tasks import FitContext, TaskSet
from epicurves.data.dataset import Dataset
from epicurves.data.selection import select_measure
from epicurves.forecasting import fts
from epicurves.forecasting.arima import fit_auto_arima
from epicurves.forecasting.backtest import run_backtest
from epicurves.forecasting.backtest_plan import (
    BacktestPlan,
    find_latest_origin,
    forecast_origin,
    plan_backtest,
)
from epicurves.forecasting.forecast_data import DatasetForecastData, ForecastData
from epicurves.forecasting.long_run_covariance import fit_dynamic_components, run_stationarity_test
from epicurves.forecasting.models import OriginData, interpolate_gaps, resolve_models
from epicurves.forecasting.scores import add_outcomes
from epicurves.forecasting.settings import FtsAnalysis


def run_analysis(dataset: Dataset, settings: FtsAnalysis, context: FitContext) -> dict[str, pd.DataFrame]:
    """Return the curves and their components, the forecasts, the backtest's scores, and the tests."""
    measure = select_measure(dataset, settings.measure)
    data = DatasetForecastData(dataset, settings, measure)
    origin_data, plan = _create_plan(data, settings)
    history, regions = origin_data.history, data.latest.regions

    cumulative, _ = interpolate_gaps(history.cumulative_values[0])
    segments = fts.cut_segments(cumulative, settings)
    components = fit_dynamic_components(segments.smoothed, settings)
    stationarity = run_stationarity_test(segments.smoothed)
    forecasts = forecast_origin(origin_data, resolve_models(["fts", "arima"]), plan.settings)
    forecasts = add_outcomes(forecasts, plan.data.latest, plan.settings)
    backtest = run_backtest(plan, context.seed, context.run_tasks)

    summary = build_summary_table(
        measure=measure,
        place=dataset.regions.set_index("region")["name"][regions[0]] if len(regions) == 1 else None,
        unit=history.frequency.unit,
        origin=history.frequency.format_date(history.dates[-1]),
        curves=len(segments),
        bandwidth=components.bandwidth,
        plug_in_bandwidth=settings.bandwidth is None,
        components=components.scores.shape[1],
        stationarity_statistic=stationarity.estimate,
        stationarity_p=stationarity.p_value,
        transposed_p=run_stationarity_test(segments.smoothed.T).p_value if settings.transposed_test else None,
        arima_model=fit_auto_arima(cumulative).label,
        interval=settings.interval,
        origins=settings.origins,
    )
    observed = pd.DataFrame({"date": history.dates, "total": history.cumulative_values[0]}).dropna()
    tests = [*fts.assess_backtest(backtest.leaderboard, backtest.by_horizon), stationarity]
    return fts.build_curve_tables(segments, components, history.dates) | {
        "history": observed.tail(settings.segment // 2),
        "forecasts": fts.build_forecast_table(forecasts, settings.interval),
        "by_horizon": backtest.by_horizon,
        "leaderboard": backtest.leaderboard,
        "summary": summary,
        "tests": build_tests_table(tests),
    }


def create_tasks(dataset: Dataset, settings: FtsAnalysis, context: FitContext) -> TaskSet:
    """Return the tasks that `run_analysis` passes to `context.run_tasks`: one for each earlier origin."""
    data = DatasetForecastData(dataset, settings, select_measure(dataset, settings.measure))
    return _create_plan(data, settings)[1].tasks


def _create_plan(data: ForecastData, settings: FtsAnalysis) -> tuple[OriginData, BacktestPlan]:
    """Return the regions' total at the forecast origin, and the backtest from the origins before it."""
    measure_type, frequency = data.latest.measure_type, data.latest.frequency
    if not measure_type.is_additive_over_time:
        raise InputError(f"the method fts needs cumulative counts, and {measure_type.description} has none")
    total, horizon = data.aggregate("replace"), settings.segment - 1
    origin = find_latest_origin(total, settings.origin or total.observed_dates[-1], "origin")
    origin_data = OriginData(total, origin, horizon)
    length = fts.count_trailing_positives(interpolate_gaps(origin_data.history.cumulative_values[0])[0])
    if length < (required_length := settings.min_history_length + settings.origins * horizon):
        raise InputError(
            f"segments of {settings.segment} {frequency.unit}s with {settings.origins} origins need "
            f"{required_length} {frequency.unit}s with a positive cumulative count, and there are {length}"
        )
    backtest_settings = fts.build_backtest_settings(settings, origin, frequency)
    return origin_data, plan_backtest(total, ["fts", "arima", "seasonal-naive"], backtest_settings)
