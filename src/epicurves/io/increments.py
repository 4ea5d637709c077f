"""Recognise a reporting triangle of increments, and accumulate it to vintages."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError, format_list
from epicurves.data.diagnostics import ReadDiagnostics
from epicurves.data.long_table import factorize_combinations
from epicurves.data.settings import CountsFile
from epicurves.io import column_names as names
from epicurves.io.ambiguity import AmbiguousInputError
from epicurves.io.cells import CellTable, factorize_cells
from epicurves.io.column_roles import find_date_columns, find_vintage_column, is_date_column
from epicurves.io.dates import parse_date_columns
from epicurves.io.numbers import is_numeric_column, parse_numeric_column

# Revisions leave the last value of a cell near its maximum, whereas increments decay. Below the first ratio
# of the two the values are increments, and below the second they may be.
MAX_INCREMENT_RATIO, MAX_AMBIGUOUS_RATIO = 0.5, 0.8
# Minimum number of cells with several vintages to read them as increments without asking.
MIN_REVISED_CELL_COUNT = 5
# A larger table is classified from a subset of its dates, with about this many rows.
SAMPLE_ROW_COUNT = 50_000

DELAY_WORDS = {"delay", "lag"}


def accumulate_report_increments(cells: CellTable, diagnostics: ReadDiagnostics) -> CellTable:
    """Convert a reporting triangle of increments to vintages. Any other table is returned unchanged."""
    spec = cast(CountsFile, cells.spec)
    if spec.increments is False:
        return cells
    vintage_column = find_vintage_column(cells)
    date_columns = find_date_columns(cells) if vintage_column and spec.layout != "dates" else []
    if not (vintage_column and date_columns):
        if spec.increments:
            raise InputError(
                "increments: name the columns of event and report dates with `date` and `vintage`"
            )
        return cells
    key_columns, value_columns = _split_columns(cells, date_columns, vintage_column)
    if not value_columns:
        return cells
    if not spec.increments:
        date_codes = factorize_cells(cells.frame[date_columns[-1]])[0].astype(np.int32)
        sample = cells.select_rows(date_codes % (1 + cells.row_count // SAMPLE_ROW_COUNT) == 0)
        if not _has_increments(sample, key_columns, vintage_column, value_columns[0]):
            return cells

    cell_codes, order = _sort_by_vintage(cells, key_columns, vintage_column)
    frame = cells.frame.drop(columns=[name for name in cells.columns if _is_delay_name(name)])
    for name in value_columns:
        increments = pd.Series(parse_numeric_column(cells, name, is_count=True)[order], order)
        frame[name] = increments.groupby(cell_codes[order]).cumsum().sort_index().to_numpy()
    remark = f"{spec.key}: increments of {format_list(value_columns)}, accumulated over {vintage_column}"
    diagnostics.remarks.append(("counts", remark))
    return replace(cells, frame=frame)


def _is_delay_name(column: str) -> bool:
    return names.has_word(column, DELAY_WORDS)


def _split_columns(
    cells: CellTable, date_columns: list[str], vintage_column: str
) -> tuple[list[str], list[str]]:
    """List the columns that identify a cell of the triangle, and those that hold its counts."""
    spec = cast(CountsFile, cells.spec)
    declared_regions = [cells.require_column(name, "region") for name in spec.region or []]
    key_columns, numeric_columns = [*date_columns], []
    for name in cells.columns:
        if name in (*date_columns, vintage_column) or _is_delay_name(name) or is_date_column(cells, name):
            continue
        is_label = names.parse_region_level(name) or names.is_code_name(name) or name in declared_regions
        is_stratum = names.has_word(name, names.STRATUM_WORDS) and not names.is_count_name(name)
        if is_label or is_stratum or not is_numeric_column(cells, name):
            key_columns.append(name)
        elif not (names.parse_attribute(name) or names.is_derived_name(name) or names.is_calendar_name(name)):
            numeric_columns.append(name)
    declared = [cells.require_column(name, "measures") for name in (spec.measures or {}).values()]
    counts = [
        name
        for name in numeric_columns
        if names.is_count_name(name) or not names.has_word(name, names.COVARIATE_WORDS)
    ]
    return key_columns, declared or sorted(counts, key=names.is_count_name, reverse=True)


def _sort_by_vintage(
    cells: CellTable, key_columns: list[str], vintage_column: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the code of each row's cell, and the row indices in order of vintage, of shape (row_count,)."""
    cell_codes, _ = factorize_combinations([cells.get_texts(name).codes for name in key_columns])
    return cell_codes, np.argsort(parse_date_columns(cells, [vintage_column]).values, kind="stable")


def _has_increments(cells: CellTable, key_columns: list[str], vintage_column: str, value_column: str) -> bool:
    """Whether the values of most cells decay over their vintages. A weak decay raises an ambiguity."""
    try:
        cell_codes, order = _sort_by_vintage(cells, key_columns, vintage_column)
        values = parse_numeric_column(cells, value_column, is_count=True)
    except InputError:
        # The reader raises it again, from all rows.
        return False
    revised = pd.Series(values[order]).groupby(cell_codes[order]).agg(["count", "max", "last"])
    revised = revised[(revised["count"] > 1) & (revised["max"] > 0)]
    if revised.empty or (revised["last"] < revised["max"]).mean() < 1 / 3:
        return False
    ratio = revised["last"].sum() / revised["max"].sum()
    if ratio >= MAX_AMBIGUOUS_RATIO:
        return False
    if ratio < MAX_INCREMENT_RATIO and len(revised) >= MIN_REVISED_CELL_COUNT:
        return True
    text = (
        f"{value_column} often falls from one {vintage_column} to the next. Say with `increments` whether a "
        "row holds only the cases that its vintage added"
    )
    raise AmbiguousInputError.from_setting(text, "increments", [True, False])
