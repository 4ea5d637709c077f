"""Removal of reporting artefacts from counts: batched reports, spikes and weekday effects.

Counts have the shape (curve_count, period_count), and NaN is a missing value.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from epicurves.core.arrays import take_windows
from epicurves.core.frequency import Frequency
from epicurves.data.anomalies import detect_anomalies, mask_spike_weeks
from epicurves.data.reporting_gaps import mask_pending_gaps

DAYS_PER_WEEK = Frequency.WEEK.value
# Spikes are kept if they hold more than this proportion of the median curve's total.
MAX_SPIKE_PROPORTION = 0.25
# Shorter series are not adjusted for weekday effects.
MIN_WEEKDAY_ADJUSTMENT_DAYS = 28
# Pseudo-count that shrinks each weekday factor towards 1.
WEEKDAY_PRIOR_COUNT = 50


def remove_anomalies(counts: np.ndarray, frequency: Frequency | None) -> tuple[np.ndarray, np.ndarray]:
    """Spread batched reports over their gaps, and replace spikes by their expected counts.

    Returns
    -------
    unbatched, despiked : ndarray of shape (curve_count, period_count)
        The counts after the first step, and after both. Monthly counts keep their spikes, because an excess
        that lasts a month is an epidemic.

    Examples
    --------
    >>> remove_anomalies(np.array([[4.0, 5, 6, 90, 8, 5, 6]]), Frequency.WEEK)[1]
    array([[4., 5., 6., 5., 8., 5., 6.]])
    """
    # Times that are plain numbers have no weekday pattern, and are tested like weeks.
    frequency = frequency or Frequency.WEEK
    flags = detect_anomalies(counts, frequency, np.ones((len(counts), 1)))
    unbatched = np.where(mask_pending_gaps(counts, flags.is_gap), np.nan, flags.unbatched)
    despiked = unbatched.copy()
    if frequency is not Frequency.MONTH:
        despiked[flags.spikes.index] = flags.spikes.expected
        rows, columns = np.nonzero(mask_spike_weeks(despiked, frequency))
        adjacent = take_windows(despiked, rows, columns, np.array([-1, 1]) * (DAYS_PER_WEEK // frequency))
        expected = np.nansum(adjacent, axis=1) / np.isfinite(adjacent).sum(axis=1).clip(1)
        despiked[rows, columns] = np.minimum(despiked[rows, columns], expected)
    return unbatched, despiked


def is_dominated_by_spikes(counts: np.ndarray, despiked: np.ndarray) -> bool:
    """Return whether `despiked`, which is `counts` without its spikes, has lost the epidemic itself."""
    totals = np.nansum(counts, axis=1)
    proportions = np.nansum(counts - despiked, axis=1)[totals > 0] / totals[totals > 0]
    return bool(len(proportions) and np.median(proportions) > MAX_SPIKE_PROPORTION)


def remove_weekday_effects(counts: np.ndarray) -> np.ndarray:
    """Divide by each curve's weekday factors (ratio to moving average), and preserve its total."""
    if counts.shape[1] < MIN_WEEKDAY_ADJUSTMENT_DAYS:
        return counts
    moving_averages = uniform_filter1d(np.nan_to_num(counts), DAYS_PER_WEEK, mode="nearest")
    weekday_indicators = np.eye(DAYS_PER_WEEK)[np.arange(counts.shape[1]) % DAYS_PER_WEEK]
    is_complete_week = ~maximum_filter1d(np.isnan(counts), DAYS_PER_WEEK)
    observed = np.where(is_complete_week, counts, 0) @ weekday_indicators + WEEKDAY_PRIOR_COUNT
    expected = np.where(is_complete_week, moving_averages, 0) @ weekday_indicators + WEEKDAY_PRIOR_COUNT
    adjusted = counts * ((expected / observed) @ weekday_indicators.T)
    return adjusted * (np.nansum(counts, axis=1) / np.nansum(adjusted, axis=1).clip(1e-12))[:, None]
