"""The region-by-date array that every method for regularly sampled data works on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from epicurves.core.arrays import compute_cumulative_sums, mask_span
from epicurves.core.errors import InputError
from epicurves.core.frequency import Frequency, to_day_numbers
from epicurves.core.measure_type import MeasureType

# Limit on the number of series times the number of dates.
MAX_CELL_COUNT = 50_000_000
ALL = slice(None)


@dataclass(frozen=True)
class Panel:
    """One measure by region and date, sampled at one frequency.

    Each row is a *series*: a region, or a region and a stratum. Several measures of the same data are a
    mapping from their names to panels with identical axes.

    Attributes
    ----------
    values : ndarray of shape (series_count, date_count)
        NaN is a missing value. Negative counts (downward revisions) are kept.
    regions : Index of shape (series_count,)
        The region of each series. A region repeats only if there are `strata`.
    dates : DatetimeIndex of shape (date_count,)
        Every period from the first to the last.
    frequency : Frequency
    measure_type : MeasureType
    upper_bound : float
        The largest possible value: 1 or 100 for a proportion, otherwise infinity.
    strata : Index of shape (series_count,), optional
        The stratum of each series, such as a disease or an age group.
    population : ndarray of shape (series_count, 1) or (series_count, date_count), optional
        Persons at risk, constant or by date. NaN where unknown.
    denominator : ndarray of shape (series_count, date_count), optional
        If `values` is a ratio, its denominator, such as the number of tests behind test positivity.
    cumulative : ndarray of shape (series_count, date_count), optional
        Cumulative counts, if they include counts from before the first date.
    reporting_triangle : ndarray of shape (age_count, series_count, date_count), optional
        Element `[age, i, t]` is `values[i, t]` as it was published when date `t` was `age` periods older
        than the last date is now. The last age holds the current values.
    span_mask : ndarray of bool of shape (series_count, date_count), optional
        The cells that have a row in the long table: from each series' first row to its last. Default: all.
    """

    values: np.ndarray
    regions: pd.Index
    dates: pd.DatetimeIndex
    frequency: Frequency
    measure_type: MeasureType = MeasureType.COUNT
    upper_bound: float = np.inf
    strata: pd.Index | None = None
    population: np.ndarray | None = None
    denominator: np.ndarray | None = None
    cumulative: np.ndarray | None = None
    reporting_triangle: np.ndarray | None = None
    span_mask: np.ndarray | None = None

    @property
    def latest_population(self) -> np.ndarray:
        """The population of each series on the last date, NaN where unknown. Shape (series_count,)."""
        return np.full(len(self.regions), np.nan) if self.population is None else self.population[:, -1]

    @property
    def cumulative_values(self) -> np.ndarray:
        """Cumulative counts, NaN where `values` is NaN. Shape (series_count, date_count)."""
        return compute_cumulative_sums(self.values) if self.cumulative is None else self.cumulative

    @property
    def last_reported_dates(self) -> pd.DatetimeIndex:
        """The last date on which each series has a value, or NaT. Shape (series_count,)."""
        is_observed = ~np.isnan(self.values)
        return self.dates[::-1][is_observed[:, ::-1].argmax(axis=1)].where(is_observed.any(axis=1))

    @property
    def last_day(self) -> pd.Timestamp:
        """The last day of the last period."""
        last_date = self.dates[-1]
        return last_date + pd.offsets.MonthEnd(0) if self.frequency is Frequency.MONTH else last_date

    def get_future_dates(self, horizon: int) -> pd.DatetimeIndex:
        """Return the dates of the `horizon` periods after the last."""
        return self.frequency.get_dates(self.dates[0], len(self.dates) + np.arange(horizon))

    def get_values(self, regions: pd.Series, dates: pd.Series, *, cumulative: bool = False) -> np.ndarray:
        """Look up the value, or cumulative count, of each pair of `regions` and `dates`; NaN if absent."""
        rows, columns = self.regions.get_indexer(regions), self.dates.get_indexer(dates)
        values = self.cumulative_values if cumulative else self.values
        return np.where((rows < 0) | (columns < 0), np.nan, values[rows, columns])

    def take(self, rows: np.ndarray | slice = ALL, columns: slice = ALL) -> Self:
        """Select series and consecutive dates by position, in every array of the panel."""

        def take_cells(array: np.ndarray | None) -> np.ndarray | None:
            return None if array is None else array[..., rows, columns]

        population = self.population
        if population is not None:
            population = population[rows, columns if population.shape[1] > 1 else ALL]
        return replace(
            self,
            values=self.values[rows, columns],
            regions=self.regions[rows],
            dates=self.dates[columns],
            strata=None if self.strata is None else self.strata[rows],
            population=population,
            denominator=take_cells(self.denominator),
            cumulative=take_cells(self.cumulative),
            reporting_triangle=take_cells(self.reporting_triangle),
            span_mask=take_cells(self.span_mask),
        )

    def trim(self, start: pd.Timestamp | None = None, end: pd.Timestamp | None = None) -> Self:
        """Select the smallest panel that contains every observed value from `start` to `end`."""
        period = self.take(columns=self.dates.slice_indexer(start, end))
        return period.take(*_find_bounding_box(~np.isnan(period.values)))

    def with_values(self, values: np.ndarray) -> Self:
        """Replace the values, and extend `span_mask` to any further cells that they fill."""
        span_mask = None if self.span_mask is None else self.span_mask | ~np.isnan(values)
        return replace(self, values=values, span_mask=span_mask)

    def to_table(self) -> pd.DataFrame:
        """Convert to a long table with the columns region, date and value."""
        return stack_panels({"value": self})


def create_date_axis(
    first_day: int, last_day: int, frequency: Frequency, series_count: int
) -> pd.DatetimeIndex:
    """Return every period between two day numbers, after checking the panel's size against the limit."""
    date_count = int(frequency.count_periods(np.asarray(last_day), first_day)) + 1
    dates = frequency.get_dates(pd.Timestamp(int(first_day), unit="D"), np.arange(date_count))
    if series_count * date_count > MAX_CELL_COUNT:
        raise InputError(
            f"{series_count:,} regions from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d} are over the limit "
            f"of {MAX_CELL_COUNT:,} region-dates"
        )
    return dates


def pivot_to_panels(
    columns: Mapping[str, np.ndarray],
    region_indices: np.ndarray,
    dates: np.ndarray,
    regions: pd.Index,
    frequency: Frequency,
) -> dict[str, Panel]:
    """Pivot the columns of a long table to panels with common axes.

    Parameters
    ----------
    columns : mapping of str to ndarray of shape (row_count,)
        The values of each measure.
    region_indices, dates : ndarray of shape (row_count,)
        Index in `regions` and datetime64 date of each row. The pairs must be distinct and sorted.
    regions : Index of shape (series_count,)
    frequency : Frequency

    Returns
    -------
    panels : dict of str to Panel
        If the table has a row for every cell, the values are views of `columns`.
    """
    # Integer comparisons are several times faster than those of datetime64.
    ticks = dates.view(np.int64)
    first_day, last_day = to_day_numbers(np.array([ticks.min(), ticks.max()]).view(dates.dtype))
    axis = create_date_axis(first_day, last_day, frequency, len(regions))
    shape = (len(regions), len(axis))
    if len(dates) == shape[0] * shape[1]:
        return {
            name: Panel(column.reshape(shape), regions, axis, frequency) for name, column in columns.items()
        }
    cells = region_indices, frequency.count_periods(to_day_numbers(dates), first_day)
    has_row = np.zeros(shape, bool)
    has_row[cells] = True
    span_mask, panels = mask_span(has_row), {}
    for name, column in columns.items():
        panels[name] = Panel(np.full(shape, np.nan), regions, axis, frequency, span_mask=span_mask)
        panels[name].values[cells] = column
    return panels


def stack_panels(panels: Mapping[str, Panel]) -> pd.DataFrame:
    """Convert `panels`, which have common axes, to a long table.

    Returns
    -------
    table : DataFrame
        region, stratum (if there are strata), date, and a column for each panel. It has a row for each cell
        in any panel's `span_mask`.
    """
    first = next(iter(panels.values()))
    shape = first.values.shape
    masks = [panel.span_mask for panel in panels.values() if panel.span_mask is not None]
    has_row = reduce(np.logical_or, masks) if len(masks) == len(panels) else None
    row_counts = np.full(shape[0], shape[1]) if has_row is None else has_row.sum(axis=1)
    columns = {"region": _repeat_labels(first.regions, row_counts)}
    if first.strata is not None:
        columns["stratum"] = _repeat_labels(first.strata, row_counts)
    arrays = {"date": np.broadcast_to(first.dates.to_numpy(), shape)}
    for name, array in (arrays | {name: panel.values for name, panel in panels.items()}).items():
        # The table must be writable, which a broadcast view is not.
        columns[name] = np.require(array.reshape(-1) if has_row is None else array[has_row], requirements="W")
    return pd.DataFrame(columns, copy=False)


def trim_panels(panels: Mapping[str, Panel], end: pd.Timestamp | None = None) -> dict[str, Panel]:
    """Select the smallest common axes that contain every value of `panels` observed up to `end`."""
    period = next(iter(panels.values())).dates.slice_indexer(None, end)
    is_observed = reduce(np.logical_or, (~np.isnan(panel.values[:, period]) for panel in panels.values()))
    rows, columns = _find_bounding_box(is_observed)
    span_mask = mask_span(is_observed[rows, columns])
    return {name: replace(panel.take(rows, columns), span_mask=span_mask) for name, panel in panels.items()}


def _find_bounding_box(mask: np.ndarray) -> tuple[np.ndarray | slice, slice]:
    """Find the rows of `mask` that contain a True, and the range of columns that does."""
    rows, columns = np.asarray(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return ALL if rows.all() else rows, slice(columns[0], columns[-1] + 1) if len(columns) else slice(0)


def _repeat_labels(labels: pd.Index, counts: np.ndarray) -> pd.Index | np.ndarray:
    if labels.dtype != "str":
        return labels.repeat(counts)
    # Decoding runs needs no array of indices, which halves the peak memory.
    run_values = pyarrow.array(labels[counts > 0].tolist(), pyarrow.large_string())
    runs = pyarrow.RunEndEncodedArray.from_arrays(counts[counts > 0].cumsum(), run_values)
    return pd.array(pyarrow.compute.run_end_decode(runs), "str")
