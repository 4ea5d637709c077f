"""Reports that cover several periods: weekly totals in daily data, and irregular cumulative counts."""

import numpy as np

from epicurves.core.arrays import find_next_true, find_previous_true, mask_span
from epicurves.core.frequency import Frequency
from epicurves.data.reporting_gaps import find_reporting_gaps, mask_weekly_recurrences, match_gaps_to_reports

# A weekly schedule is recognized from its third report, so each earlier one takes a pass of the detector.
DETECTION_PASS_COUNT = 2


def spread_multi_period_reports(
    counts: np.ndarray, frequency: Frequency, *, is_cumulative: bool, is_masked: np.ndarray | None = None
) -> np.ndarray:
    """Spread each report evenly over the missing periods that it includes. Integers remain integers.

    An increment of a cumulative count includes all missing periods before it. An incident count does so
    only on a weekly schedule in daily data.

    Parameters
    ----------
    counts : ndarray of shape (series_count, date_count)
        Incident counts, with NaN for a missing value. A negative one is not spread.
    frequency : Frequency
    is_cumulative : bool
        Whether `counts` are the increments of published cumulative counts.
    is_masked : ndarray of bool of shape (series_count, date_count), optional
        Further reports that are not spread.

    Returns
    -------
    spread : ndarray of shape (series_count, date_count)
        `counts` itself if no series has a gap.

    Examples
    --------
    >>> counts = np.array([[4, np.nan, np.nan, 10, np.nan]])
    >>> spread_multi_period_reports(counts, Frequency.DAY, is_cumulative=True).tolist()
    [[4.0, 3.0, 4.0, 3.0, nan]]
    """
    is_missing = np.isnan(counts)
    if not (is_cumulative or frequency is Frequency.DAY) or not is_missing.any():
        return counts
    is_gap = is_missing & mask_span(~is_missing)
    if not len(rows := np.flatnonzero(is_gap.any(axis=1))):
        return counts
    values, is_gap = counts[rows], is_gap[rows]
    is_eligible = (values >= 0) & (True if is_masked is None else ~is_masked[rows])
    if is_cumulative:
        values = _spread_evenly(values, is_gap, is_eligible)
    else:
        run_lengths = find_next_true(~is_gap) - find_previous_true(~is_gap) - 1
        is_gap &= mask_weekly_recurrences(is_gap, frequency) | (run_lengths == Frequency.WEEK - 1)
        for _ in range(DETECTION_PASS_COUNT if is_gap.any() else 0):
            is_batched = find_reporting_gaps(values, frequency, is_cumulative=False) & np.isnan(values)
            values = _spread_evenly(values, is_gap & is_batched, is_eligible)
    spread = counts.copy()
    spread[rows] = values
    return spread


def _spread_evenly(counts: np.ndarray, is_gap: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    """Spread each report in `is_eligible` over its own period and its missing periods in `is_gap`."""
    is_recipient, report_columns = is_gap.copy(), find_next_true(~np.isnan(counts))
    gap_rows, _, gap_reports = match_gaps_to_reports(counts, is_gap)
    is_recipient[gap_rows, gap_reports] = True
    rows, columns = np.nonzero(is_recipient)
    is_spread = is_eligible[rows, report_columns[rows, columns]]
    rows, columns = rows[is_spread], columns[is_spread]
    reports = report_columns[rows, columns]
    _, starts, batch, lengths = np.unique(
        rows * counts.shape[1] + reports, return_index=True, return_inverse=True, return_counts=True
    )
    totals, ranks = counts[rows, reports], np.arange(len(rows)) - starts[batch]
    # Rounding the cumulative shares preserves each total.
    shares = totals * np.stack([ranks, ranks + 1]) / lengths[batch]
    lower, upper = np.where(totals % 1 == 0, np.floor(shares + 0.5), shares)
    spread = counts.copy()
    spread[rows, columns] = upper - lower
    return spread
