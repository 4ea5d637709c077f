"""Detection of reporting gaps: periods whose cases are included in a later, batched report.

Arrays have the shape (series_count, date_count), with NaN for a missing value. Counts are in counting units.
"""

import numpy as np

from epicurves.core.arrays import (
    accumulate_any_reversed,
    compute_row_medians,
    find_next_true,
    find_previous_true,
    mask_span,
    take_windows,
)
from epicurves.core.frequency import Frequency

DAY = Frequency.DAY
# Zeros are a reporting gap if this many counts were expected. Poisson noise alone would allow fewer.
MIN_EXPECTED_COUNT = 15
MAX_GAP_DAYS = 14
# A partial report is less than this fraction of the previous day's, and the next day compensates.
PARTIAL_REPORT_RATIO = 8
WEEKEND_DAYS = 2
# A report after missing values is their sum if it exceeds the threshold for that by this many Poisson SDs.
BATCH_NOISE_SD = 2


def find_reporting_gaps(counts: np.ndarray, frequency: Frequency, *, is_cumulative: bool) -> np.ndarray:
    """Flag the periods whose cases are included in the series' next report, or are not yet reported.

    Parameters
    ----------
    counts : ndarray of shape (series_count, date_count)
        In counting units.
    frequency : Frequency
    is_cumulative : bool
        Whether the counts were published cumulatively, so that a report includes any gap before it.

    Returns
    -------
    is_gap : ndarray of bool of shape (series_count, date_count)
    """
    is_missing = np.isnan(counts)
    is_interior_missing = is_missing & mask_span(~is_missing)
    is_low = _find_improbable_zeros(counts, MAX_GAP_DAYS // frequency)
    if frequency is DAY:
        is_low |= _find_partial_reports(counts)
    if is_cumulative:
        return is_interior_missing | is_low
    # In incident counts a weekly dip may be real, as when clinics close. The reports after it decide.
    is_weekly_missing = mask_weekly_recurrences(is_interior_missing, frequency)
    run_lengths = find_next_true(~is_low) - find_previous_true(~is_low) - 1
    is_weekend = mask_weekly_recurrences(is_low & (run_lengths <= WEEKEND_DAYS), frequency)
    is_batched = is_weekly_missing & (_score_batch_reporting(counts, is_weekly_missing) >= 2)
    # A single report per week is the week's total.
    is_batched |= is_weekly_missing & (find_next_true(~is_missing) - find_previous_true(~is_missing) == 7)
    is_closed = is_weekend & (_score_batch_reporting(counts, is_weekend) <= -2)
    is_batched |= _find_batched_missing(counts, is_interior_missing & ~is_weekly_missing)
    return is_batched | (is_low & ~is_closed)


def spread_over_gaps(counts: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """Spread each report evenly over the gap before it. A gap at the end of a series is unchanged."""
    spread = counts.copy()
    rows, columns, report_columns = match_gaps_to_reports(counts, is_gap)
    _, batch, gap_lengths = np.unique(
        rows * counts.shape[1] + report_columns, return_inverse=True, return_counts=True
    )
    totals = counts[rows, report_columns] + np.bincount(batch, np.nan_to_num(counts[rows, columns]))[batch]
    spread[rows, columns] = spread[rows, report_columns] = totals / (gap_lengths[batch] + 1)
    return spread


def mask_pending_gaps(counts: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """Keep the cells of `is_gap` that no report follows yet."""
    return is_gap & ~accumulate_any_reversed(~is_gap & ~np.isnan(counts))


def match_gaps_to_reports(
    values: np.ndarray, is_gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row and column of each gap cell that a report follows, and the column of that report."""
    rows, columns = np.nonzero(is_gap)
    report_columns = find_next_true(~is_gap & ~np.isnan(values))[rows, columns]
    has_report = report_columns < values.shape[1]
    return rows[has_report], columns[has_report], report_columns[has_report]


def mask_weekly_recurrences(mask: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Keep the cells of daily `mask` whose weekday is True in three consecutive weeks."""
    recurring = np.zeros_like(mask)
    if frequency is DAY:
        # Two weeks are too few, because holidays come in pairs.
        is_triple = mask[:, :-14] & mask[:, 7:-7] & mask[:, 14:]
        for start in (0, 7, 14):
            recurring[:, start : start + is_triple.shape[1]] |= is_triple
    return recurring


def _find_batched_missing(counts: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Flag the missing values in `is_candidate` whose next report is evidently their sum."""
    is_batched = np.zeros_like(is_candidate)
    if not is_candidate.any():
        return is_batched
    is_observed, (rows, columns) = ~np.isnan(counts), np.nonzero(is_candidate)
    previous, report = (
        find_previous_true(is_observed)[rows, columns],
        find_next_true(is_observed)[rows, columns],
    )
    level = np.fmax(counts[rows, previous], take_windows(counts, rows, report, np.array([1]))[:, 0]).clip(0)
    threshold = np.sqrt(report - previous) * level + BATCH_NOISE_SD * np.sqrt(level + 1)
    is_batched[rows, columns] = counts[rows, report] > threshold
    return is_batched


def _find_partial_reports(counts: np.ndarray) -> np.ndarray:
    previous, current, following = counts[:, :-2], counts[:, 1:-1], counts[:, 2:]
    is_partial = np.zeros(counts.shape, bool)
    is_partial[:, 1:-1] = (previous > PARTIAL_REPORT_RATIO * current + MIN_EXPECTED_COUNT) & (
        following > previous
    )
    return is_partial


def _find_improbable_zeros(counts: np.ndarray, max_length: int) -> np.ndarray:
    """Flag runs of at most `max_length` zeros in which at least `MIN_EXPECTED_COUNT` cases were expected."""
    is_positive, date_count = counts > 0, counts.shape[1]
    previous, following = find_previous_true(is_positive), find_next_true(is_positive)
    rows, columns = np.nonzero((counts == 0) & (previous >= 0) & (following - previous <= max_length + 1))
    last_report, next_report = previous[rows, columns], following[rows, columns]
    last_interval, run_length = last_report - previous[rows, last_report], next_report - last_report - 1
    sums = np.pad(np.nancumsum(counts, axis=1), ((0, 0), (1, 0)))

    # The lowest of three rates is used, so that the start or end of an outbreak is not mistaken for a gap.
    start, end = np.maximum(last_report + 1 - max_length, 0), np.minimum(next_report + max_length, date_count)
    rate_before = (sums[rows, last_report + 1] - sums[rows, start]) / (last_report + 1 - start)
    last_rate = counts[rows, last_report] / last_interval
    rate_after = (sums[rows, end] - sums[rows, next_report]) / (end - last_report - 1)
    expected = np.minimum.reduce([rate_before, 2 * last_rate, rate_after]) * run_length
    # A decline may reach zero, so a run at the end of the series is tested by its first periods only.
    tested_length = np.minimum(run_length, np.maximum(last_interval, max_length // 7))
    expected = np.where(
        next_report < date_count, expected, np.minimum(rate_before, last_rate) * tested_length
    )
    is_improbable = np.zeros(counts.shape, bool)
    is_improbable[rows, columns] = expected >= MIN_EXPECTED_COUNT
    return is_improbable


def _score_batch_reporting(counts: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """Count each series' reports that include the weekly gap before them, minus those that do not."""
    if not is_gap.any():
        return np.zeros((len(counts), 1))
    day_counts = np.arange(counts.shape[1]) - find_previous_true(~is_gap)
    rows, columns = np.nonzero(mask_weekly_recurrences((day_counts > 1) & (counts > 0) & ~is_gap, DAY))
    single_days = np.where((day_counts == 1) & ~is_gap, counts, np.nan)
    level = compute_row_medians(take_windows(single_days, rows, columns, np.arange(-14, 15)))
    # The threshold is the geometric mean of the counts expected for one day and for all the days.
    is_batch = counts[rows, columns] > level * np.sqrt(day_counts[rows, columns])
    votes = np.where(level >= MIN_EXPECTED_COUNT / 3, np.where(is_batch, 1, -1), 0)
    return np.bincount(rows, votes, len(counts))[:, None]
