"""The functional time series forecaster of Tang, Wang and Zhang.

A cumulative count is cut into segments, and each segment becomes a curve of growth rates. ARIMA forecasts the
curves' dynamic principal component scores, which gives the next curve and hence the next segment.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from epicurves.core.frequency import Frequency
from epicurves.core.results import TestResult, Verdict
from epicurves.forecasting.arima import fit_auto_arima
from epicurves.forecasting.long_run_covariance import DynamicComponents, fit_dynamic_components
from epicurves.forecasting.scores import get_quantile_columns
from epicurves.forecasting.settings import (
    MIN_TRAINING_SEGMENT_COUNT,
    BacktestSettings,
    FtsAnalysis,
    FtsSettings,
    get_interval_levels,
)
from epicurves.stats.splines import evaluate_bspline_basis


@dataclass(frozen=True)
class Segments:
    """A cumulative count C as a series of curves.

    Attributes
    ----------
    cumulative : ndarray of shape (segment_count, segment_length)
        The last value of each segment is the first of the next.
    growth : ndarray of shape (segment_count, point_count)
        The growth rates 100 · (ln Cⱼ − ln Cⱼ₋₁), preceded by a zero if `leading_zero` is set.
    smoothed : ndarray of shape (segment_count, point_count)
        The projection of `growth` on cubic B-splines.
    """

    cumulative: np.ndarray
    growth: np.ndarray
    smoothed: np.ndarray

    def __len__(self) -> int:
        return len(self.cumulative)


def cut_segments(cumulative: np.ndarray, settings: FtsSettings) -> Segments:
    """Cut `cumulative`, of shape (date_count,), backwards from its last value for as long as it is positive.

    >>> cut_segments(np.array([0, 1, 2, 4, 8, 16, 32.0]), FtsSettings(segment=3)).cumulative
    array([[ 2.,  4.,  8.],
           [ 8., 16., 32.]])
    """
    stride = settings.segment - 1
    segment_count = max(count_trailing_positives(cumulative) - 1, 0) // stride
    start_indices = len(cumulative) - 1 - stride * np.arange(segment_count, 0, -1)
    segments = cumulative[start_indices[:, None] + np.arange(settings.segment)]
    growth = 100 * np.diff(np.log(segments), axis=1)
    if settings.leading_zero:
        growth = np.pad(growth, ((0, 0), (1, 0)))
    return Segments(segments, growth, growth @ _build_smoother_matrix(growth.shape[1], settings.splines))


def count_trailing_positives(values: np.ndarray) -> int:
    """Count the consecutive positive elements at the end of `values`."""
    return int(np.cumprod(values[::-1] > 0).sum())


def forecast_segment(
    segments: Segments, levels: Sequence[float], settings: FtsSettings, cumulative: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Forecast the segment that follows `segments`.

    A quantile is the point forecast plus that empirical quantile of the method's out-of-sample errors on
    earlier segments. This is the limit of the paper's bootstrap as the number of resamples grows.

    Parameters
    ----------
    segments : Segments
    levels : sequence of float
        Quantile levels.
    settings : FtsSettings
    cumulative : bool, default=True
        Whether to forecast cumulative counts or incident counts.

    Returns
    -------
    point_forecast : ndarray of shape (segment_length - 1,)
    quantiles : ndarray of shape (segment_length - 1, level_count)
    """
    training_sizes = range(
        max(MIN_TRAINING_SEGMENT_COUNT, len(segments) - settings.past_errors), len(segments) + 1
    )
    forecasts = np.stack([_predict_next_segment(segments, size, settings) for size in training_sizes])
    observed = segments.cumulative[training_sizes.start :]
    forecasts, observed = (part[:, 1:] if cumulative else np.diff(part) for part in (forecasts, observed))
    error_quantiles = np.quantile(observed - forecasts[:-1], levels, axis=0, method="inverted_cdf")
    return forecasts[-1], forecasts[-1][:, None] + error_quantiles.T


def build_curve_tables(
    segments: Segments, components: DynamicComponents, dates: pd.DatetimeIndex
) -> dict[str, pd.DataFrame]:
    """Return the tables `segments`, `components`, `functions` and `scores`.

    `dates` are those of the series that was cut. Segments and components are numbered from 1, and `step`
    counts periods from a segment's start.
    """
    segment_length, point_count = segments.cumulative.shape[1], segments.growth.shape[1]
    starts = dates[:: 1 - segment_length][len(segments) : 0 : -1]
    steps = np.arange(segment_length - point_count, segment_length)
    numbers = np.arange(components.scores.shape[1]) + 1
    score_models = [fit_auto_arima(scores).label for scores in components.scores.T]
    columns_by_table = {
        "segments": {
            "segment": np.arange(len(segments)).repeat(point_count) + 1,
            "start": starts.repeat(point_count),
            "step": np.tile(steps, len(segments)),
            "growth": segments.growth.ravel(),
            "smoothed": segments.smoothed.ravel(),
        },
        "components": {
            "component": numbers,
            "share": components.explained_variance_ratio,
            "score_model": pd.array(score_models, dtype="str"),
        },
        "functions": {
            "component": np.tile(numbers, point_count),
            "step": steps.repeat(len(numbers)),
            "value": components.eigenfunctions.ravel(),
        },
        "scores": {
            "component": np.tile(numbers, len(segments)),
            "start": starts.repeat(len(numbers)),
            "score": components.scores.ravel(),
        },
    }
    return {name: pd.DataFrame(columns) for name, columns in columns_by_table.items()}


def build_forecast_table(forecasts: pd.DataFrame, coverage: float) -> pd.DataFrame:
    """Reduce rows of `Backtest.forecasts` to the point forecast, one central interval, and their errors."""
    lower, upper = (forecasts[column] for column in get_quantile_columns(get_interval_levels(coverage)))
    actual = forecasts["actual"]
    return forecasts[["model", "date", "actual"]].assign(
        forecast=forecasts["point"],
        lower=lower,
        upper=upper,
        width=upper - lower,
        error=forecasts["point"] - actual,
        inside=actual.between(lower, upper).astype(float).where(actual.notna()),
    )


def build_backtest_settings(
    settings: FtsAnalysis, origin: pd.Timestamp, frequency: Frequency
) -> BacktestSettings:
    """Specify the paper's backtest: cumulative counts, from the ends of the segments before `origin`."""
    horizon = settings.segment - 1
    return BacktestSettings(
        horizon=horizon,
        origins=[
            frequency.add_periods(origin, -lag * horizon).date() for lag in range(1, settings.origins + 1)
        ],
        counts="cumulative",
        quantiles=[0.5, *get_interval_levels(settings.interval)],
        baseline="seasonal-naive",
        fts=FtsSettings(**settings.model_dump(include=set(FtsSettings.model_fields))),
    )


def assess_backtest(leaderboard: pd.DataFrame, by_horizon: pd.DataFrame) -> list[TestResult]:
    """Compare the model "fts" with the others in the tables of a `Backtest`.

    Returns
    -------
    tests : list of TestResult
        `mean_rmsfe` of each model, with the caveat "beats_fts" if it is lower than that of fts.
        `relative_wis` of fts, which does not hold if any model beats it, and otherwise holds if it is
        significantly below 1. `coverage` of the prediction intervals of fts.
    """
    rmsfe, row = by_horizon.groupby("model")["rmsfe"].mean(), leaderboard.set_index("model").loc["fts"]
    beats_fts = rmsfe < rmsfe["fts"]
    tests = [
        TestResult(
            "mean_rmsfe",
            "describes",
            rmsfe[model],
            subject=model,
            caveats=("beats_fts",) if is_better else (),
        )
        for model, is_better in beats_fts.items()
    ]
    estimate, lower, upper = row[["relative_wis", "relative_wis_lower", "relative_wis_upper"]]
    verdict: Verdict = "does not hold" if beats_fts.any() else "holds" if upper < 1 else "caution"
    return [
        *tests,
        TestResult("relative_wis", verdict, estimate, lower, upper, subject="fts"),
        TestResult("coverage", "describes", row["coverage"], subject="fts"),
    ]


def _predict_next_segment(segments: Segments, training_size: int, settings: FtsSettings) -> np.ndarray:
    """Predict the cumulative counts that follow the first `training_size` segments, from their last value."""
    components = fit_dynamic_components(segments.smoothed[:training_size], settings)
    next_scores = np.array([fit_auto_arima(scores).forecast(1)[0].item() for scores in components.scores.T])
    growth = (components.mean + components.eigenfunctions @ next_scores)[1 - settings.segment :]
    return segments.cumulative[training_size - 1, -1] * np.exp(np.r_[0, growth.cumsum()] / 100)


@cache
def _build_smoother_matrix(point_count: int, basis_size: int | None) -> np.ndarray:
    """Return the least squares projection on `basis_size` cubic B-splines with equally spaced knots."""
    if basis_size is None or basis_size >= point_count:
        return np.eye(point_count)
    basis, _ = evaluate_bspline_basis(np.linspace(0, 1, point_count), 1, basis_size)
    return basis @ np.linalg.pinv(basis)
