"""Repair of reporting anomalies. Counts move between dates, so the total of each series is preserved."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from epicurves.core.arrays import take_windows
from epicurves.core.frequency import Frequency
from epicurves.data.anomalies import (
    AnomalousCells,
    detect_anomalies,
    estimate_counting_unit,
    find_initial_backlogs,
    find_negative_increments,
)
from epicurves.data.multi_period import spread_multi_period_reports
from epicurves.data.reporting_gaps import mask_pending_gaps, match_gaps_to_reports, spread_over_gaps
from epicurves.data.settings import RepairPolicies

# A redistribution extends back until the affected counts sum to this multiple of the amount moved.
REDISTRIBUTION_MULTIPLE = 3
# Under the policy `spread`, it also covers at least this many days.
MIN_SPREAD_DAYS = 28
# Under `spread`, a downward revision cancels a nearby report whose excess is at least this proportion of it.
MIN_CANCELLED_PROPORTION = 0.8
# Under `trim`, the report that a downward revision cancels is sought within this many reports.
MAX_TRIM_DISTANCE = 7
# A cumulative count that loses more than this proportion has been redefined, and is not trimmed.
MAX_TRIMMED_PROPORTION = 0.75
# Cumulative counts below this may be withdrawn entirely.
MAX_WITHDRAWN_COUNT = 5

Index = np.ndarray | tuple[np.ndarray, np.ndarray]
Redistribution = Callable[[np.ndarray], tuple[np.ndarray, Index]]
"""Maps counts to redistributed counts and the cells that could not be repaired."""
NO_CELLS = AnomalousCells(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


@dataclass(frozen=True)
class RepairResult:
    """Repaired counts, and the anomalies found. Arrays have the shape (series_count, date_count).

    Attributes
    ----------
    counts : ndarray
        After every redistribution. Each row sums to the reported total.
    is_masked : ndarray of bool
        Cells that carry no information on their own date.
    fully_repaired : ndarray
        The counts with every anomaly redistributed, regardless of the policies.
    unit : ndarray of shape (series_count, 1)
        The counting unit.
    negative_increments, initial_backlogs, spikes : AnomalousCells
    is_gap : ndarray of bool
    """

    counts: np.ndarray
    is_masked: np.ndarray
    fully_repaired: np.ndarray
    unit: np.ndarray
    negative_increments: AnomalousCells
    initial_backlogs: AnomalousCells
    spikes: AnomalousCells
    is_gap: np.ndarray

    @property
    def values(self) -> np.ndarray:
        """`counts`, with NaN in the masked cells."""
        return np.where(self.is_masked, np.nan, self.counts)


def repair_counts(
    values: np.ndarray,
    frequency: Frequency,
    policies: RepairPolicies,
    *,
    is_cumulative: bool,
    check_first_report: bool = True,
    unit: np.ndarray | None = None,
) -> RepairResult:
    """Detect each type of anomaly, with the earlier types removed, and apply its policy.

    Parameters
    ----------
    values : ndarray of shape (series_count, date_count)
        Incident counts as reported.
    frequency : Frequency
    policies : RepairPolicies
    is_cumulative : bool
        Whether `values` are the increments of published cumulative counts.
    check_first_report : bool, default=True
        Whether to test the first cumulative count for an initial backlog.
    unit : ndarray of shape (series_count, 1), optional
        The counting unit. By default it is estimated from `values`.
    """
    unit = estimate_counting_unit(values, frequency) if unit is None else unit
    fully_repaired = counts = values
    is_masked = np.zeros(values.shape, bool)

    def apply_policy(policy: str, cells: Index, redistribute: Redistribution) -> None:
        nonlocal fully_repaired, counts
        result = redistribute(fully_repaired)
        if policy == "spread":
            counts, unrepaired = result if counts is fully_repaired else redistribute(counts)
            is_masked[unrepaired] = True
        elif policy == "mask":
            is_masked[cells] = True
        fully_repaired = result[0]

    negatives = find_negative_increments(values, frequency)
    apply_policy(policies.falls, negatives.index, partial(_spread_negative_increments, negatives, frequency))
    if policies.falls == "trim":
        counts = trim_negative_increments(counts)

    backlogs = find_initial_backlogs(values, frequency) if is_cumulative and check_first_report else NO_CELLS
    if policies.spikes == "keep" and policies.is_enabled:
        is_masked[select_truncated_backlogs(values, backlogs).index] = True
    apply_policy(policies.spikes, backlogs.index, partial(_spread_initial_backlogs, backlogs))

    flags = detect_anomalies(fully_repaired, frequency, unit, is_cumulative=is_cumulative)
    is_gap, spikes = flags.is_gap, flags.spikes

    def spread_batches(batched: np.ndarray) -> tuple[np.ndarray, Index]:
        spread = flags.unbatched if batched is fully_repaired else spread_over_gaps(batched, is_gap)
        return spread, mask_pending_gaps(batched, is_gap)

    rows, _, report_columns = match_gaps_to_reports(fully_repaired, is_gap)
    is_gap_or_report = is_gap.copy()
    is_gap_or_report[rows, report_columns] = True
    apply_policy(policies.gaps, is_gap_or_report, spread_batches)

    # Unless gaps are spread, the whole of a report is still on its own date.
    cells = _extend_over_gaps(spikes, fully_repaired, is_gap) if policies.gaps == "spread" else spikes
    apply_policy(policies.spikes, cells.index, partial(_spread_spikes, cells, frequency))
    if policies.gaps == "fill":
        counts = spread_multi_period_reports(
            counts, frequency, is_cumulative=is_cumulative, is_masked=is_masked
        )
    if policies.falls != "keep":
        # A remaining negative count exceeds everything that the series had reported before.
        is_masked |= counts < 0
    return RepairResult(counts, is_masked, fully_repaired, unit, negatives, backlogs, spikes, is_gap)


def trim_negative_increments(counts: np.ndarray) -> np.ndarray:
    """Set negative `counts` to zero, and subtract the same amount from other dates of the series.

    Integers remain integers. A negative count that other dates cannot absorb is unchanged.

    >>> trim_negative_increments(np.array([[50.0, 20, -6, 26], [10, 10, -25, 35]])).tolist()
    [[50.0, 14.0, 0.0, 26.0], [10.0, 10.0, 0.0, 10.0]]
    """
    rows = np.flatnonzero((counts < 0).any(axis=1))
    trimmed = counts.copy() if len(rows) else counts
    for row in rows:
        is_observed = ~np.isnan(counts[row])
        reports = counts[row, is_observed]
        for index in np.flatnonzero(reports < 0).tolist():
            _trim_report(reports, index)
        trimmed[row, is_observed] = reports
    return trimmed


def select_truncated_backlogs(values: np.ndarray, backlogs: AnomalousCells) -> AnomalousCells:
    """Select the initial `backlogs` that, at their expected rate, began before the first date of `values`."""
    return backlogs.take(~_fits_in_period(values, backlogs))


def _fits_in_period(values: np.ndarray, backlogs: AnomalousCells) -> np.ndarray:
    return values[backlogs.index] <= backlogs.expected * (backlogs.columns + 1)


def _trim_report(reports: np.ndarray, index: int) -> None:
    """Absorb the negative `reports[index]` in one nearby report, or else in recent ones. In place."""
    revision = -reports[index]
    # The tolerance keeps rounding errors from deciding whether a report can absorb the revision.
    min_absorbing = revision * (1 - 1e-9)
    earlier = np.maximum(reports[:index][::-1], 0)
    candidates = list(range(index - 1, max(index - MAX_TRIM_DISTANCE, 0) - 1, -1))
    if revision > 2 * earlier[:MAX_TRIM_DISTANCE].max(initial=0):
        # So large a drop may be an entry error that a later report reverses.
        candidates += range(index + 1, min(index + MAX_TRIM_DISTANCE + 1, len(reports)))
    for candidate in candidates:
        if reports[candidate] >= min_absorbing:
            reports[candidate], reports[index] = max(reports[candidate] - revision, 0), 0
            return
    sums = np.cumsum(earlier)
    if not index or sums[-1] < min_absorbing:
        return
    if revision >= MAX_WITHDRAWN_COUNT and revision > MAX_TRIMMED_PROPORTION * sums[-1]:
        return
    sums = sums[: np.searchsorted(sums, REDISTRIBUTION_MULTIPLE * min_absorbing) + 1]
    cumulative_deductions = sums * revision / sums[-1]
    if revision % 1 == 0 and not (sums % 1).any():
        cumulative_deductions = np.floor(cumulative_deductions + 0.5)
    deductions = np.minimum(np.diff(cumulative_deductions, prepend=0), earlier[: len(sums)])
    reports[index - len(sums) : index] -= deductions[::-1]
    reports[index] = 0


def _extend_over_gaps(spikes: AnomalousCells, values: np.ndarray, is_gap: np.ndarray) -> AnomalousCells:
    """Add to `spikes` the gap cells over which each of them was spread."""
    expected = np.full(values.shape, np.nan)
    expected[spikes.index] = spikes.expected
    rows, columns, report_columns = match_gaps_to_reports(values, is_gap)
    expected[rows, columns] = expected[rows, report_columns]
    rows, columns = np.nonzero(~np.isnan(expected))
    return AnomalousCells(rows, columns, expected[rows, columns])


def _spread_initial_backlogs(backlogs: AnomalousCells, counts: np.ndarray) -> tuple[np.ndarray, Index]:
    """Spread each backlog over earlier dates at its expected rate, if the data starts early enough."""
    spread, fits = counts.copy(), _fits_in_period(counts, backlogs)
    repairable = backlogs.take(fits)
    for row, column, expected in zip(*repairable.index, repairable.expected, strict=True):
        length = max(round(counts[row, column] / expected), 1)
        spread[row, column + 1 - length : column + 1] = counts[row, column] / length
    return spread, backlogs.take(~fits).index


def _spread_spikes(
    spikes: AnomalousCells, frequency: Frequency, counts: np.ndarray
) -> tuple[np.ndarray, Index]:
    """Replace each spike by its expected count, and move the excess to earlier dates."""
    spread = counts.copy()
    # All spikes are removed first, so that none attracts the excess of another.
    excess = counts[spikes.index] - spikes.expected
    spread[spikes.index] = spikes.expected
    # A report that was spread over a gap moves as one amount, from its own date.
    is_report = (np.diff(spikes.columns, append=-1) != 1) | (np.diff(spikes.rows, append=-1) != 0)
    report_excess = np.bincount(np.cumsum(is_report) - is_report, excess)
    for column, rows, amounts in _group_by_date(spikes.take(is_report), report_excess):
        _redistribute_backwards(spread, rows, column, amounts, frequency)
    return spread, NO_CELLS.index


def _spread_negative_increments(
    negatives: AnomalousCells, frequency: Frequency, counts: np.ndarray
) -> tuple[np.ndarray, Index]:
    """Replace each negative count by its expected count, and deduct the difference from other dates."""
    spread = counts.copy()
    offsets = np.array([-1, 1, -2, 2, -3, -4, -5, -6, -7] if frequency is Frequency.DAY else [-1, 1])
    for column, rows, expected in _group_by_date(negatives, negatives.expected):
        deficit = expected - spread[rows, column]
        spread[rows, column] = expected
        nearby = take_windows(spread, rows, np.full(len(rows), column), offsets)
        excess = np.nan_to_num(nearby - expected[:, None])
        is_cancelled = np.round(excess / deficit[:, None], 6) >= MIN_CANCELLED_PROPORTION
        has_match, match = is_cancelled.any(axis=1), is_cancelled.argmax(axis=1)
        deduction = np.minimum(excess[np.arange(len(rows)), match], deficit) * has_match
        spread[rows[has_match], column + offsets[match[has_match]]] -= deduction[has_match]
        _redistribute_backwards(spread, rows, column, deduction - deficit, frequency)
    return spread, spread < 0


def _group_by_date(
    cells: AnomalousCells, amounts: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the column, rows and `amounts` of the cells on each date, in chronological order."""
    order = np.argsort(cells.columns, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(cells.columns[order])) + 1) if len(order) else ():
        yield int(cells.columns[group[0]]), cells.rows[group], amounts[group]


def _redistribute_backwards(
    counts: np.ndarray, rows: np.ndarray, column: int, amounts: np.ndarray, frequency: Frequency
) -> None:
    """Add `amounts` to `rows` on the dates up to `column`, in proportion to their counts. In place."""
    history = counts[rows, column::-1]
    weights = np.fmax(history, 0)
    newer_sums = np.cumsum(weights, axis=1) - weights
    is_recent = np.arange(column + 1) <= MIN_SPREAD_DAYS // frequency
    is_needed = newer_sums < (REDISTRIBUTION_MULTIPLE - 1e-9) * np.abs(amounts)[:, None]
    is_affected = (is_recent | is_needed) & ~np.isnan(history)
    weights *= is_affected
    capacity = weights.sum(axis=1)
    # No count more than doubles or becomes negative. A positive remainder is spread evenly over the recent
    # dates. A negative one exceeds all earlier reports, and stays on its own date.
    proportional = np.clip(amounts, -capacity, capacity)
    history = history + weights * (proportional / np.where(capacity > 0, capacity, 1))[:, None]
    remainder = np.where(np.abs(amounts - proportional) > 1e-9 * np.abs(amounts), amounts - proportional, 0)
    is_recipient = is_affected & is_recent
    history += is_recipient * (np.maximum(remainder, 0) / is_recipient.sum(axis=1))[:, None]
    history[:, 0] += np.minimum(remainder, 0)
    counts[rows, column::-1] = history
