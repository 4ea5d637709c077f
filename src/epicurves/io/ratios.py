"""Measures that are one count over another, such as test positivity, which aggregate as a ratio of sums."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError
from epicurves.core.measure_type import MeasureType
from epicurves.io import column_names as names
from epicurves.io.cells import CellTable
from epicurves.io.column_roles import create_measure_name
from epicurves.io.measure_types import InferredType
from epicurves.io.numbers import ParsedNumbers, is_numeric_column, parse_numeric_column

PERCENT = 100.0
# The multiples of a quotient that are recognised: a fraction, percent, and per 1,000, 10,000 or 100,000.
SCALES = (1.0, PERCENT, 1e3, 1e4, 1e5)
# The identity is tested on about this many rows, and needs this many distinct values that are not zero.
SAMPLE_ROW_COUNT, MIN_DISTINCT_VALUE_COUNT = 2000, 3
# Minimum proportion of those rows that satisfy it. Publishers revise a few counts without their ratios.
MIN_AGREEMENT = 0.95
# A published ratio may be rounded to this many decimals at most, or have this relative error.
MAX_DECIMAL_COUNT, RELATIVE_TOLERANCE = 6, 1e-4
# Ratios are sought among this many leading measures.
MAX_MEASURE_COUNT = 12


@dataclass(frozen=True)
class Ratio:
    """A measure that is `scale` times the column `numerator` over the column `denominator`."""

    numerator: str
    denominator: str
    scale: float = PERCENT


def find_ratios(cells: CellTable, measures: Mapping[str, ParsedNumbers]) -> dict[str, Ratio]:
    """Return the `ratios` setting, or else the columns that equal one of `measures` over another."""
    declared_ratios = getattr(cells.spec, "ratios", None)
    if declared_ratios is not None:
        return {
            name: Ratio(
                cells.require_column(numerator, "ratios"), cells.require_column(denominator, "ratios")
            )
            for name, (numerator, denominator) in declared_ratios.items()
        }
    has_declared_measures = getattr(cells.spec, "measures", None)
    rows = slice(None, None, 1 + cells.row_count // SAMPLE_ROW_COUNT)
    count_columns = [column for column in measures if not names.is_derived_name(column)]
    counts = {column: measures[column].values[rows] for column in count_columns[:MAX_MEASURE_COUNT]}
    ratios = {}
    for column in filter(names.is_ratio_name, measures if has_declared_measures else cells.columns):
        if len(counts) < 2 or not is_numeric_column(cells, column):
            continue
        try:
            values = parse_numeric_column(cells, column)[rows]
        except InputError:
            continue  # a column that is not analysed may be malformed
        if ratio := _match_ratio(values, counts):
            ratios[column] = ratio
    return ratios


def _match_ratio(values: np.ndarray, counts: Mapping[str, np.ndarray]) -> Ratio | None:
    """Find the two `counts` whose quotient equals `values`, up to its rounding."""
    positive_values = values[values > 0]
    if np.unique(positive_values).size < MIN_DISTINCT_VALUE_COUNT:
        return None
    decimal_count = next(
        (
            count
            for count in range(MAX_DECIMAL_COUNT)
            if (positive_values.round(count) == positive_values).all()
        ),
        MAX_DECIMAL_COUNT,
    )
    for numerator, denominator in permutations(counts, 2):
        is_tested = (values > 0) & (counts[denominator] > 0) & ~np.isnan(counts[numerator])
        if np.unique(published := values[is_tested]).size < MIN_DISTINCT_VALUE_COUNT:
            continue
        quotients = counts[numerator][is_tested] / counts[denominator][is_tested]
        for scale in SCALES:
            is_equal = np.isclose(scale * quotients, published, RELATIVE_TOLERANCE, 10.0**-decimal_count / 2)
            if is_equal.mean() >= MIN_AGREEMENT:
                return Ratio(numerator, denominator, scale)
    return None


def add_ratio_types(
    types: Mapping[str, InferredType],
    ratios: Mapping[str, Ratio],
    measure_names: Mapping[str, str],
    latest: pd.DataFrame,
    *,
    is_declared: bool,
) -> dict[str, InferredType]:
    """Return `types` with a type for each of `ratios`.

    `measure_names` maps the file's columns to measures, and `latest` holds their values. A ratio comes first
    if it is declared, or if its denominator is all visits: such a numerator varies with who reports.
    """
    leading, updated = {}, dict(types)
    for column, ratio in ratios.items():
        parts = [measure_names.get(each, "") for each in (ratio.numerator, ratio.denominator)]
        is_valid = all(part in types and not types[part].is_cumulative for part in parts)
        if is_declared and (not is_valid or parts[0] == parts[1]):
            raise InputError(f"ratios: {column} needs two different measures that are not cumulative")
        name = measure_names.get(column) or (column if is_declared else create_measure_name(column))
        if is_declared and name in (*parts, "region", "stratum", "date", "as_of"):
            raise InputError(f"ratios: there is already a column called {name}. Choose another name")
        if not is_valid or name in parts:
            continue
        is_share = ratio.scale <= PERCENT and not (latest[parts[0]] > latest[parts[1]]).any()
        inferred_type = InferredType(
            MeasureType.SHARE if is_share else MeasureType.RATE,
            is_cumulative=False,
            evidence=f"it is {parts[0]} over {parts[1]}",
            ceiling=PERCENT if is_share and ratio.scale == PERCENT else None,
            numerator=parts[0],
            denominator=parts[1],
            scale=ratio.scale,
        )
        updated[name] = inferred_type
        is_sentinel = names.ALL_VISITS_NAME.fullmatch(names.normalize_name(ratio.denominator))
        if is_declared or (is_sentinel and name not in types):
            leading[name] = inferred_type
    return leading | updated


def compute_ratios(table: pd.DataFrame, types: Mapping[str, InferredType]) -> pd.DataFrame:
    """Compute each ratio among `types` from its parts in `table`. It is NaN where the denominator is 0."""
    columns = {
        name: each.scale * table[each.numerator] / table[each.denominator].where(table[each.denominator] > 0)
        for name, each in types.items()
        if each.denominator
    }
    return table.assign(**columns)
