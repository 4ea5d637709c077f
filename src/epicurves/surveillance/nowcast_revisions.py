"""A robust chain ladder, for values that may be revised in either direction.

A *revision* is the change in log(value + offset) from one vintage to the next, and a value's *age* is the
number of periods from its date to the vintage's last date.
"""

from dataclasses import replace

import numpy as np

from epicurves.core.arrays import shift_values
from epicurves.core.frequency import Frequency
from epicurves.core.panel import Panel
from epicurves.stats.time_series import (
    compute_discount_weights,
    compute_ewma,
    compute_median,
    estimate_half_dispersion,
    fill_missing_values,
)
from epicurves.surveillance.nowcast_distribution import Nowcast

# The number of latest vintages from which revisions are estimated, and the discount per vintage.
MAX_VINTAGES, REVISION_DISCOUNT = 40, 0.9
# A running median over this many vintages removes one-off revisions, such as a new case definition.
MEDIAN_WINDOW = 3
# The weight, in vintages, of the pooled mean revision in each region's mean.
POOLED_PRIOR_WEIGHT = 1
# In the pooled mean, a region with this many cases has half the weight of a very large one.
HALF_WEIGHT_COUNT = 20
# The discount per vintage when checking that predicted revisions occur. It is low, so that corrections stop
# soon after revisions do.
VALIDATION_DISCOUNT = 0.5
# The correction's weight rises linearly from 0 to 1 between these ratios of actual to predicted revisions.
MIN_REALIZED_RATIO, MAX_REALIZED_RATIO = 1 / 6, 5 / 6
# The weight of an upward correction before any prediction can be checked. A downward one gets 0.
UNVALIDATED_WEIGHT = 0.5
# A date is final if the mean over regions of its correction or error is below this, on the log scale.
MIN_REVISION = 0.005


def estimate_revisions(history: Panel, unrevised: Nowcast) -> Nowcast:
    """Add the revisions that are still expected to `unrevised`, which has the values of `history`."""
    assert history.reporting_triangle is not None
    values = history.values
    filled_values = fill_missing_values(np.maximum(values, 0))
    offset = 2 * estimate_half_dispersion(filled_values)
    cycle_length = Frequency.WEEK.value if history.frequency is Frequency.DAY else 1
    revisions, vintage_interval = _compute_revisions(history.reporting_triangle, offset, cycle_length)
    if not np.nan_to_num(revisions).any():
        return unrevised

    region_sizes = filled_values[:, -MAX_VINTAGES:].mean(axis=1, keepdims=True) + offset
    region_weights = region_sizes / (region_sizes + HALF_WEIGHT_COUNT * offset)
    mean_revisions = _estimate_regional_means(revisions, region_weights)
    predicted = shift_values(mean_revisions, 1, fill_value=0)
    weight = _estimate_nowcast_weight(revisions, predicted, region_weights)
    correction = _sum_future_revisions(weight * mean_revisions[..., -1].T, vintage_interval)

    # The smaller of the errors with and without correction, so that revisions which have stopped add none.
    residuals = np.where(np.abs(revisions) < np.abs(revisions - predicted), revisions, revisions - predicted)
    regional_errors = _estimate_regional_means(np.abs(residuals), region_weights)
    total_errors = compute_ewma(
        _apply_median_filter(np.abs(_pool_regions(residuals, region_sizes))), REVISION_DISCOUNT
    )
    errors_by_age = np.concatenate([regional_errors, total_errors], axis=1)[..., -1].T
    error_scale = np.sqrt(_sum_future_revisions(errors_by_age**2, vintage_interval))

    magnitudes = np.maximum(np.abs(correction), error_scale[:-1]).mean(axis=0)
    is_revised = np.logical_or.accumulate(magnitudes > MIN_REVISION)
    values = values.copy()
    latest = values[:, values.shape[1] - is_revised.sum() :]
    corrected = np.maximum(latest + (latest + offset) * np.expm1(correction[:, is_revised]), 0)
    latest[:] = np.where(latest < 0, latest, corrected)
    return replace(unrevised, values=values, error_scale=error_scale[:, is_revised], offset=offset)


def _compute_revisions(triangle: np.ndarray, offset: np.ndarray, cycle_length: int) -> tuple[np.ndarray, int]:
    """Return revisions of shape (age_count, region_count, vintage_count), and the periods between vintages.

    Reporting delays depend on the weekday, so only vintages a multiple of `cycle_length` periods before the
    latest are used.
    """
    date_count = triangle.shape[2]
    age_count = min(len(triangle) - 1, date_count)
    # A vintage is identified by the index of its last date.
    vintages = np.flatnonzero(~np.isnan(triangle[0]).all(axis=0))
    vintages = vintages[(date_count - 1 - vintages) % cycle_length == 0][-MAX_VINTAGES:]
    if len(vintages) < 2 or (interval := int(np.bincount(np.diff(vintages)).argmax())) >= age_count:
        return np.zeros(0), 0
    vintages = vintages[:-1][np.isin(vintages[:-1] + interval, vintages)]
    ages = np.arange(age_count - interval)[:, None]
    date_indices = np.maximum(vintages - ages, 0)
    pairs = np.stack([triangle[ages, :, date_indices], triangle[ages + interval, :, date_indices]]).mT
    before, after = np.log(np.where((pairs < 0) | (vintages < ages)[:, None], np.nan, pairs) + offset)
    return after - before, interval


def _estimate_regional_means(revisions: np.ndarray, region_weights: np.ndarray) -> np.ndarray:
    """Compute each region's robust moving average over vintages, shrunk towards that of all regions."""
    filtered = _apply_median_filter(revisions)
    pooled_mean = compute_ewma(_pool_regions(filtered, region_weights), REVISION_DISCOUNT)
    return compute_ewma(filtered, REVISION_DISCOUNT, pooled_mean, POOLED_PRIOR_WEIGHT)


def _apply_median_filter(revisions: np.ndarray) -> np.ndarray:
    windows = np.stack([shift_values(revisions, lag) for lag in range(MEDIAN_WINDOW)])
    return np.where(np.isnan(revisions), np.nan, compute_median(windows, axis=0))


def _pool_regions(revisions: np.ndarray, region_weights: np.ndarray) -> np.ndarray:
    weight_sums = (region_weights * ~np.isnan(revisions)).sum(axis=1, keepdims=True)
    weighted_sums = np.nansum(revisions * region_weights, axis=1, keepdims=True)
    return weighted_sums / np.where(weight_sums > 0, weight_sums, np.nan)


def _estimate_nowcast_weight(
    revisions: np.ndarray, predicted: np.ndarray, region_weights: np.ndarray
) -> float:
    """Return a weight from 0 to 1 that increases with the slope of recent `revisions` on `predicted`."""
    discounts = compute_discount_weights(revisions.shape[-1], VALIDATION_DISCOUNT)
    weights = region_weights * ~np.isnan(revisions) * discounts
    sum_of_squares = np.nansum(weights * predicted * predicted)
    if sum_of_squares <= 0:
        return UNVALIDATED_WEIGHT * (np.nansum(region_weights * revisions) > 0)
    slope = np.nansum(weights * revisions * predicted) / sum_of_squares
    return float(np.interp(slope, [MIN_REALIZED_RATIO, MAX_REALIZED_RATIO], [0, 1]))


def _sum_future_revisions(revisions: np.ndarray, vintage_interval: int) -> np.ndarray:
    """Convert `revisions` by region and age to the sum still to come, by region and date (oldest first)."""
    ages = reversed(range(revisions.shape[1]))
    return np.stack([revisions[:, age::vintage_interval].sum(axis=1) for age in ages], axis=1)
