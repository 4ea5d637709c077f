"""The detector of reporting anomalies in incident counts, which repair and every method share.

Arrays have the shape (series_count, date_count), with NaN for a missing value. Counts are compared in each
series' own counting unit, so multiplying a series by a constant changes no result.
"""

from dataclasses import dataclass

import numpy as np

from epicurves.core.arrays import (
    accumulate_any_reversed,
    compute_row_medians,
    find_previous_true,
    shift_values,
    take_windows,
)
from epicurves.core.frequency import Frequency
from epicurves.data.reporting_gaps import MIN_EXPECTED_COUNT, find_reporting_gaps, spread_over_gaps

DAY, WEEK, MONTH = Frequency
# Number of periods on each side of a report that form its neighbourhood.
NEIGHBOUR_COUNT = {DAY: 7, WEEK: 3, MONTH: 3}
# A spike exceeds ratio * h + SPIKE_NOISE_SD * sqrt(h), where h is the highest comparable neighbour.
SPIKE_RATIO = {DAY: 2.0, WEEK: 3.0, MONTH: 3.0}
SPIKE_NOISE_SD = 4
# Factor on that ratio at either end of a series, where a high report may be real growth or decline.
UNCONFIRMED_SPIKE_FACTOR = 2.5
# Factor on that ratio for possible spikes, which are listed but too often real to be repaired.
POSSIBLE_SPIKE_FACTOR = 0.75
# A real peak has shoulders: reports within this many periods that are SHOULDER_RATIO times those beyond.
SHOULDER_WIDTH = {DAY: 2, WEEK: 1, MONTH: 1}
SHOULDER_RATIO = 2
# An initial backlog is this many times the mean of the reports in the next INITIAL_WINDOW_DAYS.
INITIAL_BACKLOG_RATIO = 5
INITIAL_WINDOW_DAYS = 14
# Minimum proportion of the series starting on a date that must show an initial backlog.
MIN_INITIAL_BACKLOG_PROPORTION = 0.05
# A series is deterministic if this many values, and this proportion, equal those of the week before.
MIN_REPEAT_COUNT, MIN_REPEAT_PROPORTION = 6, 0.75


@dataclass(frozen=True)
class AnomalousCells:
    """The row, column and expected count of each anomalous report, as arrays of shape (cell_count,)."""

    rows: np.ndarray
    columns: np.ndarray
    expected: np.ndarray

    @property
    def index(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells as a NumPy index."""
        return self.rows, self.columns

    def take(self, selection: np.ndarray) -> "AnomalousCells":
        """Select cells by the boolean or integer array `selection`."""
        return AnomalousCells(self.rows[selection], self.columns[selection], self.expected[selection])


@dataclass(frozen=True)
class AnomalyFlags:
    """The result of `detect_anomalies`.

    Attributes
    ----------
    is_gap : ndarray of bool of shape (series_count, date_count)
        The periods whose cases are in a later report, or are not yet reported.
    unbatched : ndarray of shape (series_count, date_count)
        The values with each such report spread evenly over its gap.
    spikes : AnomalousCells
        The spikes in `unbatched`.
    """

    is_gap: np.ndarray
    unbatched: np.ndarray
    spikes: AnomalousCells


def detect_anomalies(
    values: np.ndarray, frequency: Frequency, unit: np.ndarray, *, is_cumulative: bool = False
) -> AnomalyFlags:
    """Flag the reporting gaps and spikes in incident counts that are not negative.

    Parameters
    ----------
    values : ndarray of shape (series_count, date_count)
    frequency : Frequency
    unit : ndarray of shape (series_count, 1)
        The value of one case.
    is_cumulative : bool, default=False
        Whether the counts were published cumulatively, so that a report includes any gap before it.

    Examples
    --------
    >>> values = np.array([[50.0, 52, 0, 0, 150, 49, 51, 50, 400, 52, 48, 50]])
    >>> flags = detect_anomalies(values, Frequency.DAY, np.ones((1, 1)))
    >>> np.flatnonzero(flags.is_gap).tolist(), flags.spikes.columns.tolist()
    ([2, 3], [8])
    """
    is_gap = find_reporting_gaps(to_counting_units(values, unit), frequency, is_cumulative=is_cumulative)
    unbatched = spread_over_gaps(values, is_gap)
    return AnomalyFlags(is_gap, unbatched, find_spikes(unbatched, frequency, unit, is_gap))


def estimate_counting_unit(values: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Estimate the value of one case in each series as the smallest difference between its values.

    Returns
    -------
    unit : ndarray of shape (series_count, 1)
    """
    magnitudes = np.abs(values)
    ordered = np.sort(np.nan_to_num(magnitudes), axis=1)
    differences = np.diff(ordered, axis=1, prepend=0)
    unit = np.min(differences, axis=1, where=differences > 1e-9 * ordered[:, -1:], initial=np.inf)
    # Values that repeat every week have no Poisson noise, so their unit is made negligible.
    lag = max(WEEK // frequency, 1)
    current, lagged = magnitudes[:, lag:], magnitudes[:, :-lag]
    pair_count = (current + lagged > 0).sum(axis=1)
    repeat_count = ((current > 0) & (np.abs(current - lagged) <= 1e-9 * current)).sum(axis=1)
    unit[(repeat_count >= MIN_REPEAT_COUNT) & (repeat_count >= MIN_REPEAT_PROPORTION * pair_count)] /= 100
    return np.where(np.isfinite(unit), unit, 1)[:, None]


def to_counting_units(values: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Divide `values` by `unit`, rounded so that a count on a threshold compares equally in any unit."""
    return np.round(values / unit, 6)


def find_negative_increments(values: np.ndarray, frequency: Frequency) -> AnomalousCells:
    """Find the negative `values`. The expected count is the median of the neighbours."""
    rows, columns = np.nonzero(values < 0)
    expected = compute_row_medians(_take_neighbours(values, rows, columns, frequency))
    return AnomalousCells(rows, columns, np.fmax(expected, 0))


def find_initial_backlogs(values: np.ndarray, frequency: Frequency) -> AnomalousCells:
    """Find first increments of cumulative counts that include many earlier periods."""
    is_observed = ~np.isnan(values)
    rows = np.flatnonzero(is_observed.any(axis=1))
    columns = is_observed.argmax(axis=1)[rows]
    window = take_windows(values, rows, columns, np.arange(max(INITIAL_WINDOW_DAYS // frequency, 4) + 1))
    # Only this window is used, so that later reports cannot change the result.
    unit = estimate_counting_unit(window, frequency)
    first, following = np.split(to_counting_units(window, unit), [1], axis=1)
    following_count = accumulate_any_reversed(~np.isnan(following)).sum(axis=1)
    mean = np.maximum(np.nansum(following, axis=1) / np.maximum(following_count, 1), 1)
    # In a steep decline or in noisy counts, the first report can exceed the mean but not the next reports.
    threshold = np.fmax(
        INITIAL_BACKLOG_RATIO * mean + MIN_EXPECTED_COUNT,
        SPIKE_RATIO[WEEK] * np.fmax.reduce(following[:, :7], axis=1),
    )
    is_backlog = (first[:, 0] > threshold) & (following_count >= 2)
    # A file starts late for all of its regions, so an isolated backlog must be much larger to count.
    min_count = MIN_INITIAL_BACKLOG_PROPORTION * np.bincount(columns)[columns]
    is_widespread = np.bincount(columns, is_backlog)[columns] >= min_count
    is_backlog &= is_widespread | (first[:, 0] > INITIAL_BACKLOG_RATIO * threshold)
    return AnomalousCells(rows, columns, mean * unit[:, 0]).take(is_backlog)


def find_spikes(
    values: np.ndarray,
    frequency: Frequency,
    unit: np.ndarray,
    is_gap: np.ndarray,
    *,
    include_possible: bool = False,
) -> AnomalousCells:
    """Find reports far above their neighbours, which in daily data include the same weekday.

    Parameters
    ----------
    values : ndarray of shape (series_count, date_count)
        Incident counts in which each report after a gap has been spread evenly over the gap.
    frequency : Frequency
    unit : ndarray of shape (series_count, 1)
        The counting unit.
    is_gap : ndarray of bool of shape (series_count, date_count)
        A report and the gap before it are tested together, by their mean.
    include_possible : bool, default=False
        Whether to include smaller spikes, and those that may be a real outbreak.
    """
    counts = to_counting_units(values, unit)
    rows, columns, neighbours = _find_high_reports(
        counts, frequency, is_gap, POSSIBLE_SPIKE_FACTOR if include_possible else 1
    )
    # A backlog must have accumulated over earlier reports.
    is_spike = (~np.isnan(neighbours[:, : NEIGHBOUR_COUNT[frequency]])).sum(axis=1) >= 2
    if not include_possible:
        is_spike &= ~_is_outbreak(counts, rows, columns, neighbours, frequency)
    return AnomalousCells(rows, columns, compute_row_medians(neighbours) * unit[rows, 0]).take(is_spike)


def mask_spike_weeks(counts: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Flag each week, or run of seven days, above the weekly spike threshold, even if it is an outbreak.

    `counts` are daily or weekly, in counting units. The result has their shape.
    """
    (series_count, date_count), width = counts.shape, WEEK // frequency
    offsets = np.arange(width) - width // 2
    padded = np.pad(counts, ((0, 0), (0, -date_count % width)), constant_values=np.nan)
    sums = np.round(sum(shift_values(padded, offset) for offset in offsets.tolist()), 6)
    # Each alignment of weeks is tested as a series of its own.
    weeks = sums.reshape(series_count, -1, width).swapaxes(1, 2).reshape(width * series_count, -1)
    week_rows, week_columns, _ = _find_high_reports(weeks, WEEK, np.zeros(weeks.shape, bool), 1)
    rows, centers = week_rows // width, width * week_columns + week_rows % width
    # Of overlapping runs, only the largest is kept.
    overlapping = take_windows(sums, rows, centers, np.arange(1 - width, width))
    is_largest = sums[rows, centers] == np.fmax.reduce(overlapping, axis=1)
    is_spike = np.zeros(counts.shape, bool)
    is_spike[rows[is_largest, None], centers[is_largest, None] + offsets] = True
    return is_spike


def _find_high_reports(
    counts: np.ndarray, frequency: Frequency, is_gap: np.ndarray, ratio_factor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, column and neighbours of each report above the spike threshold."""
    ratio = SPIKE_RATIO[frequency] * ratio_factor
    lower_adjacent = np.fmin(shift_values(counts, 1), shift_values(counts, -1))
    rows, columns = np.nonzero((counts > ratio * np.nan_to_num(lower_adjacent) + SPIKE_NOISE_SD) & ~is_gap)
    period_counts = columns - find_previous_true(~is_gap)[rows, columns]

    neighbours = _take_neighbours(counts, rows, columns, frequency, period_counts)
    earlier_count, later_count = ((~np.isnan(side)).sum(axis=1) for side in np.split(neighbours, 2, axis=1))
    ordered = np.sort(np.nan_to_num(neighbours), axis=1)
    # With a full week on each side, use the second highest so that two spikes do not mask each other.
    has_full_weeks = (earlier_count + later_count == neighbours.shape[1]) & (frequency is DAY)
    reference = np.maximum(np.where(has_full_weeks, ordered[:, -2], ordered[:, -1]), 1)
    ratios = np.where(period_counts > 2, SPIKE_RATIO[WEEK] * ratio_factor, ratio)
    ratios = ratios * np.where((later_count < 2) | (earlier_count < 1), UNCONFIRMED_SPIKE_FACTOR, 1)
    is_high = counts[rows, columns] > ratios * reference + SPIKE_NOISE_SD * np.sqrt(reference)
    is_high &= earlier_count + later_count > 0
    return rows[is_high], columns[is_high], neighbours[is_high]


def _take_neighbours(
    values: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    frequency: Frequency,
    period_counts: np.ndarray | int = 1,
) -> np.ndarray:
    """Return the earlier and then the later neighbours, nearest first, of reports of `period_counts`."""
    offsets = np.arange(1, NEIGHBOUR_COUNT[frequency] + 1)
    earlier = take_windows(values, rows, columns - period_counts + 1, -offsets)
    return np.hstack([earlier, take_windows(values, rows, columns, offsets)])


def _is_outbreak(
    counts: np.ndarray, rows: np.ndarray, columns: np.ndarray, neighbours: np.ndarray, frequency: Frequency
) -> np.ndarray:
    """Whether each high report has shoulders, or is at the end and exceeds all earlier counts together."""
    sides, width = (
        neighbours.reshape(len(neighbours), 2, NEIGHBOUR_COUNT[frequency]),
        SHOULDER_WIDTH[frequency],
    )
    # Each side is compared with its own outer reports, so that a slope is not mistaken for a shoulder.
    outer = np.fmax.reduce(sides[..., width:], axis=2, keepdims=True, initial=0)
    is_shoulder = sides[..., :width] > SHOULDER_RATIO * outer + np.sqrt(outer + 1)
    later_count = (~np.isnan(sides[:, 1])).sum(axis=1)
    earlier_total = np.nancumsum(counts, axis=1)[rows, columns - 1]
    is_unprecedented = (later_count < 2) & (counts[rows, columns] > earlier_total)
    return (is_shoulder.sum(axis=(1, 2)) >= np.where(later_count == 0, 1, 2)) | is_unprecedented
