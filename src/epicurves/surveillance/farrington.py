"""The improved Farrington algorithm (Noufaily et al. 2013), with that paper's recommended settings.

For each tested week, a quasi-Poisson regression on a linear trend and a ten-level seasonal factor is fitted
to the previous five years. The factor is profiled out, so that a fit is a scalar Newton iteration on the
trend, and all series and weeks are fitted together.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError
from epicurves.core.frequency import Frequency, to_day_numbers
from epicurves.core.panel import Panel

YEAR_COUNT = 5
# Weeks on each side of the tested week's anniversary that share its seasonal level.
HALF_WINDOW = 3
SEASON_LEVEL_COUNT = 10
# Weeks before the tested week that are omitted, so that an emerging outbreak does not raise the baseline.
OMITTED_WEEK_COUNT = 26
# Weeks whose standardized Anscombe residual exceeds this are down-weighted as past outbreaks.
REWEIGHTING_THRESHOLD = 2.58
# No alarm is raised with fewer than MIN_RECENT_CASES in the last RECENT_WEEK_COUNT weeks.
MIN_RECENT_CASES, RECENT_WEEK_COUNT = 5, 4
# The longest baseline, in weeks.
WINDOW_LENGTH = int(np.ceil(YEAR_COUNT * Frequency.WEEK.periods_per_year)) + HALF_WINDOW
# Newton's method stops when no trend changes by more than the tolerance, in log units per year.
MAX_ITERATION_COUNT, TREND_TOLERANCE, MAX_TREND_STEP = 25, 1e-6, 2.0
# Number of series-weeks fitted at a time, so that the arrays stay in the processor's cache.
BLOCK_SIZE = 256
# The time of each baseline week, in years relative to the tested week.
TIMES = np.arange(-WINDOW_LENGTH, 0) / Frequency.WEEK.periods_per_year
TINY = 1e-12


class _PoissonFit(NamedTuple):
    """Arrays of shape (week_count, series_count, WINDOW_LENGTH), or with a last axis of length 1."""

    fitted: np.ndarray
    leverage: np.ndarray
    prediction: np.ndarray
    dispersion: np.ndarray


def fit_farrington(panel: Panel, start_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the expected count and dispersion of each week from `start_index` on.

    Returns
    -------
    expected, dispersion : ndarray of shape (series_count, date_count - start_index)
        The mean, and the ratio of variance to mean. NaN for a week without five earlier years of data.
    """
    if panel.frequency is not Frequency.WEEK:
        raise InputError(
            f"method='farrington' needs weekly counts, and these are {panel.frequency.adjective}"
        )
    expected, dispersion = np.full((2, *panel.values.shape), np.nan)
    levels = _assign_season_levels(panel.dates)
    baseline_lengths = WINDOW_LENGTH - (levels >= 0).argmax(axis=1)
    weeks = np.flatnonzero(np.arange(len(panel.dates)) >= np.maximum(baseline_lengths, start_index))
    padded = np.pad(panel.values.clip(0), ((0, 0), (WINDOW_LENGTH, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW_LENGTH, axis=1)
    weeks_per_block = max(BLOCK_SIZE // len(padded), 1)
    for first_week in range(0, len(weeks), weeks_per_block):
        columns = weeks[first_week : first_week + weeks_per_block]
        design = (levels[columns, :, None] == np.arange(SEASON_LEVEL_COUNT)).astype(float)
        for first_row in range(0, len(padded), BLOCK_SIZE):
            rows = slice(first_row, first_row + BLOCK_SIZE)
            estimates = _fit_block(windows[rows, columns].swapaxes(0, 1), design)
            expected[rows, columns], dispersion[rows, columns] = (array[..., 0].T for array in estimates)
    return expected[:, start_index:], dispersion[:, start_index:]


def has_enough_cases(values: np.ndarray) -> np.ndarray:
    """Whether each cell of `values`, of shape (series_count, date_count), has enough recent cases."""
    padded = np.pad(np.nan_to_num(values), ((0, 0), (RECENT_WEEK_COUNT - 1, 0)))
    recent = np.lib.stride_tricks.sliding_window_view(padded, RECENT_WEEK_COUNT, axis=1)
    return recent.sum(axis=2) >= MIN_RECENT_CASES


def _assign_season_levels(dates: pd.DatetimeIndex) -> np.ndarray:
    """Assign each week before each of `dates` to a seasonal level, or to -1 if it is not in the baseline.

    Level 0 surrounds the anniversaries of the tested week. The result has shape (date_count, WINDOW_LENGTH).
    """
    anniversaries = [dates - pd.DateOffset(years=years) for years in range(YEAR_COUNT, -1, -1)]
    offsets = np.column_stack([to_day_numbers(days) - to_day_numbers(dates) for days in anniversaries])
    patterns, pattern_indices = np.unique(
        WINDOW_LENGTH + np.round(offsets / 7).astype(int), axis=0, return_inverse=True
    )
    levels = np.full((len(patterns), WINDOW_LENGTH), -1)
    for row, centers in zip(levels, patterns, strict=True):
        for center, next_center in pairwise(centers):
            row[center - HALF_WINDOW : center + HALF_WINDOW + 1] = 0
            between = np.arange(center + HALF_WINDOW + 1, next_center - HALF_WINDOW)
            for level, weeks in enumerate(np.array_split(between, SEASON_LEVEL_COUNT - 1), 1):
                row[weeks] = level
    levels[:, -OMITTED_WEEK_COUNT:] = -1
    return levels[pattern_indices]


def _fit_block(counts: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit `counts` with the trend, and again without it where it predicts more than was ever observed."""
    is_used = ~np.isnan(counts) & (design.sum(axis=2) > 0)[:, None]
    counts = np.where(is_used, counts, 0)
    fit = _fit_reweighted(counts, is_used, design, has_trend=True)
    prediction, dispersion = fit.prediction, fit.dispersion
    if (is_extrapolated := prediction > counts.max(axis=2, keepdims=True)).any():
        fit = _fit_reweighted(counts, is_used, design, has_trend=False)
        prediction = np.where(is_extrapolated, fit.prediction, prediction)
        dispersion = np.where(is_extrapolated, fit.dispersion, dispersion)
    has_reference = (is_used * design[:, None, :, 0]).any(axis=2, keepdims=True)
    return np.where(has_reference, prediction, np.nan), dispersion


def _fit_reweighted(
    counts: np.ndarray, is_used: np.ndarray, design: np.ndarray, has_trend: bool
) -> _PoissonFit:
    fit = _fit_quasi_poisson(counts, is_used.astype(float), design, has_trend)
    # Anscombe residuals, standardized by the dispersion and the leverage.
    residuals = 1.5 * (np.cbrt(counts**2) - np.cbrt(fit.fitted**2)) / np.sqrt(np.cbrt(fit.fitted))
    residuals /= np.sqrt(fit.dispersion * np.maximum(1 - fit.leverage, TINY))
    weights = is_used / np.where(residuals > REWEIGHTING_THRESHOLD, residuals**2, 1)
    weights *= is_used.sum(axis=2, keepdims=True) / np.maximum(weights.sum(axis=2, keepdims=True), TINY)
    return _fit_quasi_poisson(counts, weights, design, has_trend)


def _fit_quasi_poisson(
    counts: np.ndarray, weights: np.ndarray, design: np.ndarray, has_trend: bool
) -> _PoissonFit:
    """Maximize the weighted Poisson likelihood. Given the trend, each level's estimate has a closed form."""
    weighted_counts = weights * counts
    level_totals, time_total = weighted_counts @ design, (weighted_counts @ TIMES)[..., None]
    trend = np.zeros_like(time_total)
    for _ in range(MAX_ITERATION_COUNT):
        growth = np.exp(trend * TIMES)
        exposure = weights * growth
        level_exposures = np.maximum(exposure @ design, TINY)
        mean_times = exposure @ (design * TIMES[:, None]) / level_exposures
        time_variances = exposure @ (design * TIMES[:, None] ** 2) / level_exposures - mean_times**2
        information = np.maximum((level_totals * time_variances).sum(axis=2, keepdims=True), TINY)
        score = time_total - (level_totals * mean_times).sum(axis=2, keepdims=True)
        step = np.clip(score / information, -MAX_TREND_STEP, MAX_TREND_STEP) * has_trend
        if np.abs(step).max() < TREND_TOLERANCE:
            break
        trend += step
    level_means, to_weeks = level_totals / level_exposures, design.swapaxes(1, 2)
    fitted = np.maximum(level_means @ to_weeks * growth, TINY)
    leverage = exposure * ((1 / level_exposures) @ to_weeks)
    if has_trend:
        leverage += weights * fitted * (TIMES - mean_times @ to_weeks) ** 2 / information
    parameter_count = (level_exposures > TINY).sum(axis=2, keepdims=True) + has_trend
    degrees_of_freedom = np.maximum((weights > 0).sum(axis=2, keepdims=True) - parameter_count, 1)
    pearson = (weights * (counts - fitted) ** 2 / fitted).sum(axis=2, keepdims=True)
    return _PoissonFit(fitted, leverage, level_means[..., :1], np.maximum(pearson / degrees_of_freedom, 1))
