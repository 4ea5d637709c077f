"""Streams: each region's variables as an evenly spaced series, with predictors at given or selected lags."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from epicurves.core.arrays import shift_values
from epicurves.core.errors import InputError, format_suggestion
from epicurves.core.frequency import Frequency, compute_date_gaps, to_day_numbers
from epicurves.core.panel import MAX_CELL_COUNT
from epicurves.core.validation import ValidatedTable, validate_table
from epicurves.fuzzy.membership import list_variable_names
from epicurves.fuzzy.settings import Lags, RulesSettings
from epicurves.fuzzy.variables import (
    KEY_COLUMNS,
    Variable,
    check_size_limits,
    format_lagged_name,
    read_variables,
)
from epicurves.regression.lag_profile import find_leading_lags

# Proportion of alpha that is spent on selecting lags. That test is more powerful than the test of rules.
LAG_ALPHA_PROPORTION = 0.2


@dataclass(frozen=True)
class Stream:
    """The variables of one region at evenly spaced times. A time without data is a row of NaN.

    Attributes
    ----------
    region : str
    times : ndarray of shape (row_count,)
        datetime64, or integers. Rows without dates are numbered from 1.
    variables : list of Variable
    frequency : Frequency or None
        None for integer times, and for any spacing other than a day, a week or a month.
    """

    region: str
    times: np.ndarray
    variables: list[Variable]
    frequency: Frequency | None = None

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: slice) -> Self:
        """Select consecutive rows."""
        return replace(
            self, times=self.times[rows], variables=[variable.take(rows) for variable in self.variables]
        )

    def select_period(self, start: np.datetime64 | None = None, stop: np.datetime64 | None = None) -> Self:
        """Select the rows from the time `start`, and before the time `stop`."""
        first_row = None if start is None else self.times.searchsorted(start)
        return self.take(slice(first_row, None if stop is None else self.times.searchsorted(stop)))

    def trim(self) -> Self:
        """Drop the rows at either end that lack every outcome or every predictor."""
        has_outcome = np.any([each.is_observed for each in self.variables if each.is_outcome], axis=0)
        has_predictor = np.any([each.is_observed for each in self.variables if not each.is_outcome], axis=0)
        rows = np.flatnonzero(has_outcome & has_predictor)
        return self.take(slice(rows[0], rows[-1] + 1) if len(rows) else slice(0))

    def apply_lags(self, lags: Mapping[str, list[int]]) -> Self:
        """Replace each unlagged variable whose symbol is in `lags` by a copy at each of its lags."""
        variables = [
            replace(variable, values=shift_values(variable.values, lag), lag=lag) if lag else variable
            for variable in self.variables
            for lag in lags.get(variable.symbol, [0])
        ]
        return replace(self, variables=variables)


@dataclass(frozen=True)
class LagSelection:
    """The lags at which a distributed lag model finds an association.

    A predictor without one has lag 0. The selection and the test of rules share alpha by a weighted
    Bonferroni correction, and a rule at a selected lag must pass both.

    Attributes
    ----------
    lags : mapping of str to list of int
        By predictor.
    p_values : mapping of (str, str) to float
        By predictor and outcome, adjusted for all lags, predictors and outcomes. Empty if none was tested.
    """

    lags: Mapping[str, list[int]] = field(default_factory=dict)
    p_values: Mapping[tuple[str, str], float] = field(default_factory=dict)

    @property
    def rule_alpha_proportion(self) -> float:
        """The proportion of alpha that remains for the test of rules."""
        return 1 - LAG_ALPHA_PROPORTION if self.p_values else 1

    def adjust_p_values(self, rules: pd.DataFrame, p_values: np.ndarray) -> np.ndarray:
        """Adjust for the selection the `p_values` of `rules`, a table of antecedent and consequent."""
        if not self.p_values or rules.empty:
            return p_values
        symbols = {
            format_lagged_name(symbol, lag): symbol
            for symbol, lags in self.lags.items()
            for lag in lags
            if lag
        }

        def get_selection_p_value(antecedent: str, consequent: str) -> float:
            outcome = consequent.rpartition(".")[0]
            lagged = [symbols[name] for name in list_variable_names(antecedent) if name in symbols]
            return min((self.p_values.get((symbol, outcome), 1) for symbol in lagged), default=0)

        codes, distinct_rules = pd.MultiIndex.from_frame(rules[["antecedent", "consequent"]]).factorize()
        selection_p_values = np.array([get_selection_p_value(*rule) for rule in distinct_rules])[codes]
        return np.maximum(
            p_values * (1 / self.rule_alpha_proportion), selection_p_values / LAG_ALPHA_PROPORTION
        )


def read_streams(table: pd.DataFrame, settings: RulesSettings, lags: Lags) -> list[Stream]:
    """Split `table` by its column region, if any, and order it by its column date, if any.

    `lags` is a list for every predictor, or a list by predictor.
    """
    variables = read_variables(table, settings)
    lags = _validate_lags(lags, variables)
    keys = table[[name for name in KEY_COLUMNS if name in table]]
    if "date" not in keys:
        keys = keys.assign(date=np.arange(len(keys)))
    validated = validate_table(keys, "table", (), require_region=False, allow_irregular=True)
    table_rows = np.arange(len(table))[validated.row_indices]
    region_starts = np.searchsorted(validated.region_indices, np.arange(len(validated.regions) + 1))
    if "date" not in table:
        row_numbers = np.arange(1, len(table) + 1) - region_starts[validated.region_indices]
        validated = replace(validated, times=row_numbers)
    elif not validated.has_dates:
        if (is_fractional := validated.times % 1 != 0).any():
            time = validated.times[is_fractional.argmax()]
            raise InputError(
                f"table: the column 'date' holds {time:g}, which is neither a date nor an integer"
            )
        validated = replace(validated, times=table["date"].to_numpy(int)[table_rows])

    # Months differ in length, so they are counted. Any other spacing is a constant difference of times.
    is_monthly = validated.frequency is Frequency.MONTH
    ticks = (
        Frequency.MONTH.count_periods(to_day_numbers(validated.times), 0) if is_monthly else validated.times
    )
    spacing = _infer_spacing(validated, ticks)
    lengths = (ticks[region_starts[1:] - 1] - ticks[region_starts[:-1]]) // spacing + 1
    check_size_limits(
        sum(len(lags.get(variable.symbol, [0])) for variable in variables), sum(lengths.tolist())
    )

    frequency, streams = _get_frequency(spacing, is_monthly), []
    for index, region in enumerate(validated.regions):
        start, stop = region_starts[index : index + 2]
        first_time, offsets = validated.times[start], spacing * np.arange(lengths[index])
        times = (
            Frequency.MONTH.get_dates(pd.Timestamp(first_time), offsets)
            if is_monthly
            else first_time + offsets
        )
        positions = (ticks[start:stop] - ticks[start]) // spacing
        regional = [_reindex(variable, table_rows[start:stop], positions) for variable in variables]
        streams.append(Stream(str(region), np.asarray(times), regional, frequency).apply_lags(lags))
    return streams


def select_lags(streams: list[Stream], alpha: float) -> LagSelection:
    """Select each predictor's lag, for each outcome, from all of the unlagged `streams` together."""
    variables, frequency = streams[0].variables, streams[0].frequency or Frequency.DAY
    streams = [stream for stream in streams if len(stream) > 1]
    if not streams:
        return LagSelection()
    starts = _compute_start_offsets(streams)
    date_count = max(start + len(stream) for start, stream in zip(starts, streams, strict=True))
    if date_count * len(streams) > MAX_CELL_COUNT:
        return LagSelection()
    values = np.full((len(variables), len(streams), date_count), np.nan)
    for index, (start, stream) in enumerate(zip(starts, streams, strict=True)):
        values[:, index, start : start + len(stream)] = [variable.values for variable in stream.variables]
    arrays = {variable.symbol: values[index] for index, variable in enumerate(variables)}
    outcomes = [variable.symbol for variable in variables if variable.is_outcome]
    predictors = {symbol: array for symbol, array in arrays.items() if symbol not in outcomes}

    lags: dict[str, set[int]] = {}
    p_values = {}
    for outcome in outcomes:
        try:
            leading_lags = find_leading_lags(arrays[outcome], predictors, frequency)
        except InputError:
            # The data cannot support a distributed lag model, but can still be mined at lag 0.
            continue
        for symbol, (lag, p_value) in leading_lags.items():
            p_values[symbol, outcome] = p_value * len(outcomes)
            is_selected = p_values[symbol, outcome] <= alpha and format_lagged_name(symbol, lag) not in arrays
            lags.setdefault(symbol, set()).add(lag if is_selected else 0)
    return LagSelection({symbol: sorted(selected) for symbol, selected in lags.items()}, p_values)


def _validate_lags(lags: Lags, variables: list[Variable]) -> dict[str, list[int]]:
    predictors = [variable.symbol for variable in variables if not variable.is_outcome]
    lags = lags if isinstance(lags, dict) else dict.fromkeys(predictors, lags)
    for symbol in lags:
        if symbol not in predictors:
            raise InputError(f"lags: there is no factor '{symbol}'. {format_suggestion(symbol, predictors)}")
    symbols = [variable.symbol for variable in variables]
    names = pd.Index([format_lagged_name(symbol, lag) for symbol in symbols for lag in lags.get(symbol, [0])])
    if names.has_duplicates:
        raise InputError(
            f"lags: a lagged factor would take the name of column '{names[names.duplicated()][0]}'"
        )
    return lags


def _infer_spacing(table: ValidatedTable, ticks: np.ndarray) -> np.ndarray:
    """Return the smallest gap between `ticks` within a region, of which all gaps must be multiples."""
    gaps = compute_date_gaps(ticks, table.region_indices)
    spacing = gaps.min() if len(gaps) else np.ones((), gaps.dtype)
    if (gaps % spacing).astype(bool).any():
        row = _find_misaligned_row(table, ticks, pd.Series(gaps).mode().to_numpy()[0])
        raise InputError(
            f"table: the dates are not evenly spaced at {table.format_row(row)}. "
            "To use the rows in their given order, drop the column 'date'"
        )
    return spacing


def _find_misaligned_row(table: ValidatedTable, ticks: np.ndarray, modal_gap: np.ndarray) -> int:
    """Find the first row that is off its region's regular grid: a fixed gap, or a fixed day of the month."""
    phases = [(ticks - ticks[0]) % modal_gap]
    if ticks.dtype.kind == "M":
        dates = pd.DatetimeIndex(ticks)
        phases += [dates.day, dates.days_in_month - dates.day]
    misaligned_rows = []
    for phase in map(pd.Series, phases):
        modal_phase = phase.groupby(table.region_indices).transform(lambda values: values.mode().iloc[0])
        misaligned_rows.append(np.flatnonzero(phase != modal_phase))
    # The grid that explains the most rows is taken as the intended one.
    return int(min(filter(len, misaligned_rows), key=len)[0])


def _get_frequency(spacing: np.ndarray, is_monthly: bool) -> Frequency | None:
    """Return the frequency of which `spacing` is one period, if there is one."""
    if is_monthly:
        return Frequency.MONTH if spacing == 1 else None
    for frequency in (Frequency.DAY, Frequency.WEEK):
        if spacing.dtype.kind == "m" and spacing == np.timedelta64(frequency.value, "D"):
            return frequency
    return None


def _reindex(variable: Variable, rows: np.ndarray, positions: np.ndarray) -> Variable:
    """Move the `rows` of `variable` to the increasing `positions`, with NaN in between."""
    values = np.full((*variable.values.shape[:-1], positions[-1] + 1), np.nan)
    values[..., positions] = variable.values[..., rows]
    return replace(variable, values=values)


def _compute_start_offsets(streams: list[Stream]) -> np.ndarray:
    """Count the periods from the start of the earliest stream to the start of each."""
    first_times, frequency = np.array([stream.times[0] for stream in streams]), streams[0].frequency
    if frequency is None:
        return (first_times - first_times.min()) // (streams[0].times[1] - first_times[0])
    first_days = to_day_numbers(first_times)
    return frequency.count_periods(first_days, first_days.min())
