"""Fuzzification: membership functions of linguistic terms, and each row's membership degree in them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from epicurves.fuzzy.diagnostics import Diagnostic
from epicurves.fuzzy.itemsets import iterate_blocks
from epicurves.fuzzy.settings import RulesSettings
from epicurves.fuzzy.variables import Variable

DEFAULT_TERMS = ["low", "mid", "high"]
TERM_COLUMNS = ["variable", "term", "start", "rise", "fall", "end", "source"]
# Relative difference below which values are tied. Means of equal counts can differ in their last digits.
TIE_TOLERANCE = 1e-11
# Proportion of rows on each side of a tied value from which both sides get a term. A few stray values, such
# as negative corrections, get none.
MIN_SIDE_PROPORTION = 0.05


@dataclass(frozen=True)
class FuzzyPartition:
    """The trapezoidal membership functions of one variable.

    Attributes
    ----------
    terms : list of str
        The linguistic terms.
    corners : ndarray of shape (term_count, 4)
        start, rise, fall and end, in the variable's unit. A function is 0 up to start, 1 from rise to fall,
        and 0 from end. Both corners of an open side are NaN.
    source : {"given", "quantiles", "ties"}
        How the corners were determined.
    """

    terms: list[str]
    corners: np.ndarray
    source: str

    def compute_raw_degrees(self, values: np.ndarray) -> np.ndarray:
        """Evaluate the membership functions, with 0 for NaN. Shape (term_count, row_count)."""
        degrees = np.empty((len(self.terms), len(values)))
        is_observed = ~np.isnan(values)
        for term_degrees, (start, rise, fall, end) in zip(degrees, self.corners, strict=True):
            term_degrees[:] = is_observed
            if not np.isnan(start):
                rising_edge = (values - start) / (rise - start) if rise > start else values >= start
                np.fmin(term_degrees, rising_edge, out=term_degrees)
            if not np.isnan(end):
                falling_edge = (end - values) / (end - fall) if end > fall else values <= end
                np.fmin(term_degrees, falling_edge, out=term_degrees)
        return np.maximum(degrees, 0, out=degrees)

    def compute_degrees(self, values: np.ndarray) -> np.ndarray:
        """Normalize the raw degrees of each value to sum to 1. Shape (term_count, row_count)."""
        degrees = self.compute_raw_degrees(values)
        totals = degrees.sum(axis=0)
        degrees /= np.where(totals > 0, totals, 1)
        return degrees


@dataclass(frozen=True)
class FuzzyItems:
    """The membership degrees of a table in every item: every term of every variable, predictors first.

    Attributes
    ----------
    names : ndarray of object of shape (item_count,)
        Such as "deaths.high".
    variable_indices : ndarray of int of shape (item_count,)
        The index in `variables` of each item.
    degrees : ndarray of shape (item_count, row_count)
        From 0 to 1. A missing value has degree 0 in every term.
    variables : list of Variable
        Without those that are constant.
    partitions : dict of str to FuzzyPartition
        By variable name. Empty if the user supplied the degrees.
    diagnostics : list of Diagnostic
    """

    names: np.ndarray
    variable_indices: np.ndarray
    degrees: np.ndarray
    variables: list[Variable]
    partitions: dict[str, FuzzyPartition]
    diagnostics: list[Diagnostic]

    @property
    def row_count(self) -> int:
        return self.degrees.shape[1]

    @property
    def outcome_items(self) -> np.ndarray:
        """The indices of the items that can be consequents."""
        is_outcome = np.array([variable.is_outcome for variable in self.variables], bool)
        return np.flatnonzero(is_outcome[self.variable_indices])

    @property
    def predictor_item_count(self) -> int:
        """The number of items that can be in antecedents."""
        return len(self.names) - len(self.outcome_items)

    @property
    def is_observed(self) -> np.ndarray:
        """Whether each item's variable has a value in each row. Shape (item_count, row_count)."""
        is_observed = np.array([variable.is_observed for variable in self.variables], bool)
        return is_observed.reshape(-1, self.row_count)[self.variable_indices]

    def take(self, rows: np.ndarray | slice) -> Self:
        """Select rows, keeping the membership functions."""
        variables = [variable.take(rows) for variable in self.variables]
        return replace(self, degrees=np.ascontiguousarray(self.degrees[:, rows]), variables=variables)

    def format_itemsets(self, itemsets: np.ndarray) -> np.ndarray:
        """Name each row of `itemsets`, as in "a.low & b.high"."""
        # The padding index -1 selects the empty string.
        suffixes = np.append(" & " + self.names, "")
        return self.names[itemsets[:, 0]] + suffixes[itemsets[:, 1:]].sum(axis=1, initial="")

    def list_terms(self) -> list[tuple]:
        """List each membership function as a row with the columns `TERM_COLUMNS`."""
        return [
            (name, term, *corners, partition.source)
            for name, partition in self.partitions.items()
            for term, corners in zip(partition.terms, partition.corners, strict=True)
        ]

    def build_memberships_table(self, key_column: str, keys: np.ndarray) -> pd.DataFrame:
        """Tabulate variable, value, term, raw and normalized degree, with `keys` identifying the rows."""
        parts = []
        for variable in self.variables:
            partition = self.partitions[variable.name]
            rows = pd.DataFrame({key_column: keys, "variable": variable.name, "value": variable.values})
            raw_degrees = partition.compute_raw_degrees(variable.values)
            degrees = partition.compute_degrees(variable.values)
            for index, term in enumerate(partition.terms):
                parts.append(rows.assign(term=term, raw=raw_degrees[index], degree=degrees[index]))
        return pd.concat(parts, ignore_index=True)


def parse_itemset(itemset: str) -> list[tuple[str, str]]:
    """Split the name of an itemset into pairs of variable and term.

    >>> parse_itemset("rain_lag2.low & density.high")
    [('rain_lag2', 'low'), ('density', 'high')]
    """
    parts = (item.rpartition(".") for item in itemset.split(" & "))
    return [(variable, term) for variable, _, term in parts]


def list_variable_names(itemset: str) -> tuple[str, ...]:
    """List the variables in the name of an itemset."""
    return tuple(variable for variable, _ in parse_itemset(itemset))


def fuzzify_variables(
    variables: list[Variable], settings: RulesSettings, training_rows: np.ndarray | slice = slice(None)
) -> FuzzyItems:
    """Compute the membership degrees of all rows, with membership functions fitted to `training_rows`."""
    included, partitions, diagnostics = [], {}, []
    for variable in variables:
        if not variable.terms:
            partition = fit_partition(variable.values[training_rows], settings.terms.get(variable.symbol))
            if partition is None:
                diagnostics.append(Diagnostic("constant", variable.name))
                continue
            partitions[variable.name] = partition
        included.append(variable)

    terms = [variable.terms or partitions[variable.name].terms for variable in included]
    variable_indices = np.repeat(np.arange(len(included)), np.array([len(names) for names in terms], int))
    row_count = variables[0].values.shape[-1]
    degrees, item_names = np.empty((len(variable_indices), row_count)), []
    for index, variable in enumerate(included):
        item_names += [f"{variable.name}.{term}" for term in terms[index]]
        term_degrees = degrees[slice(*variable_indices.searchsorted([index, index + 1]))]
        if variable.terms:
            term_degrees[:] = np.where(variable.is_observed, variable.values, 0)
            continue
        partition = partitions[variable.name]
        for block in iterate_blocks(row_count, len(term_degrees)):
            term_degrees[:, block] = partition.compute_degrees(variable.values[block])
        if partition.source == "ties":
            diagnostics.append(Diagnostic("tied_quantiles", variable.name))
        elif partition.source == "given" and (variable.is_observed & ~term_degrees.any(axis=0)).any():
            diagnostics.append(Diagnostic("outside_terms", variable.name))
    return FuzzyItems(
        np.array(item_names, object), variable_indices, degrees, included, partitions, diagnostics
    )


def fit_partition(
    values: np.ndarray, terms: dict[str, list[float | None]] | list[str] | None = None
) -> FuzzyPartition | None:
    """Fit triangular membership functions that peak at evenly spaced quantiles, and sum to 1.

    Parameters
    ----------
    values : ndarray of shape (row_count,)
        NaN is ignored.
    terms : list of str or dict of str to list, optional
        The names of the terms, by default `DEFAULT_TERMS`. A dict also gives their corners, which are used
        as they are.

    Returns
    -------
    partition : FuzzyPartition or None
        None if no value is observed, or if corners are to be fitted to a constant. Ties can reduce the number
        of terms.

    Examples
    --------
    >>> fit_partition(np.arange(101.0)).corners[1].tolist()
    [25.0, 50.0, 50.0, 75.0]
    """
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return None
    if isinstance(terms, dict):
        return FuzzyPartition(list(terms), np.array(list(terms.values()), dtype=float), "given")
    terms, values = terms or DEFAULT_TERMS, np.sort(values)
    peaks, source = _compute_quantiles(values, len(terms)), "quantiles"
    gaps, tolerance = np.diff(peaks), TIE_TOLERANCE * np.abs(peaks).max()
    if gaps.min() <= tolerance:
        is_distinct = np.r_[True, np.diff(values) > tolerance]
        values = values[is_distinct][is_distinct.cumsum() - 1]
        tied_value = values[np.abs(values - peaks[gaps.argmin()]).argmin()]
        peaks, source = _compute_peaks_around_tie(values, tied_value, len(terms)), "ties"
    if len(peaks) == 1:
        return None
    terms = [terms[round(index * (len(terms) - 1) / (len(peaks) - 1))] for index in range(len(peaks))]
    corners = np.array([[np.nan, *peaks[:-1]], peaks, peaks, [*peaks[1:], np.nan]]).T
    corners[0, 1] = corners[-1, 2] = np.nan
    return FuzzyPartition(terms, corners, source)


def _compute_quantiles(sorted_values: np.ndarray, count: int) -> np.ndarray:
    """Interpolate `count` evenly spaced interior quantiles, without the overhead of `np.quantile`."""
    positions = np.arange(1, count + 1) / (count + 1) * (len(sorted_values) - 1)
    lower = positions.astype(int)
    upper = np.minimum(lower + 1, len(sorted_values) - 1)
    return sorted_values[lower] + (positions - lower) * (sorted_values[upper] - sorted_values[lower])


def _compute_peaks_around_tie(sorted_values: np.ndarray, tied_value: float, count: int) -> np.ndarray:
    """Put one peak at `tied_value`, and allocate the others to its two sides in proportion to their rows."""
    below, above = sorted_values[sorted_values < tied_value], sorted_values[sorted_values > tied_value]
    lower_count = round((count - 1) * len(below) / max(len(below) + len(above), 1))
    if count > 2 and min(len(below), len(above)) >= MIN_SIDE_PROPORTION * len(sorted_values):
        lower_count = min(max(lower_count, 1), count - 2)
    sides = [(below, lower_count), (above, count - 1 - lower_count)]
    peaks = [_compute_quantiles(values, peak_count) for values, peak_count in sides if len(values)]
    return np.unique(np.concatenate([[tied_value], *peaks]))
