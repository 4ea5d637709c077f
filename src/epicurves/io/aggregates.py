"""Resolve several rows for one series and date, so that no case is counted twice."""

from collections.abc import Collection, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError, format_list
from epicurves.data import long_table
from epicurves.data.diagnostics import ReadDiagnostics
from epicurves.data.settings import CountsFile, PopulationsFile
from epicurves.io import column_names as names
from epicurves.io.ambiguity import Ambiguity, AmbiguousInputError, ReparseRequired
from epicurves.io.cells import CellTable
from epicurves.io.column_roles import is_date_column
from epicurves.io.numbers import is_numeric_column
from epicurves.io.region_columns import is_row_identifier
from epicurves.io.region_totals import is_sum

# A stratum column has at most this many values, and at most this multiple of (1 + the mean rows per key).
MAX_STRATUM_COUNT, MAX_STRATA_PER_ROW = 150, 3
# Minimum proportion of region-dates that have the total stratum, for it to be selected automatically.
MIN_TOTAL_COVERAGE = 0.95
# Minimum number of distinct values for identical series to be more than a coincidence.
MIN_DISTINCT_VALUE_COUNT = 5
# Number of strata that are proposed for the `where` setting.
PROPOSED_STRATUM_COUNT = 3

Strata = dict[str, pd.Categorical]


def resolve_duplicates(
    table: pd.DataFrame,
    cells: CellTable,
    value_columns: Collection[str],
    region_columns: list[str],
    diagnostics: ReadDiagnostics,
    record_rows: np.ndarray | None = None,
    stratum_columns: Sequence[str] = (),
) -> pd.DataFrame:
    """Sort `table`, and aggregate rows with equal keys by the `duplicates` setting, or raise an ambiguity.

    Parameters
    ----------
    table : DataFrame
        Keys and values, indexed by record number.
    cells : CellTable
        The source, whose `value_columns` and `region_columns` are in `table`. The others may be strata.
    record_rows : ndarray of shape (record_count,), optional
        The row of `cells` for each record, if they differ.
    stratum_columns : sequence of str
        The columns from which the stratum in `table` was built.
    """
    table, is_repeat = long_table.sort_by_keys(table)
    if not is_repeat.any():
        return table
    spec = cast(CountsFile | PopulationsFile, cells.spec)
    rows = table.index.to_numpy() if record_rows is None else record_rows[table.index]
    strata = _find_strata(cells, rows, is_repeat, {*value_columns, *region_columns, *stratum_columns})
    values = table[long_table.get_value_columns(table)[0]].to_numpy()
    has_total, breakdown_column = _compare_strata(strata, values, is_repeat)
    unit_columns = [name for name in strata if names.has_word(name, {"unit", "units", "type", "statistic"})]
    units = [unit for name in unit_columns for unit in strata[name].unique()]
    has_rates = any(map(names.is_non_additive_name, [*value_columns, *units]))
    if spec.duplicates == "sum" and (has_total or has_rates):
        cause = "some are totals of the others" if has_total else "rates and proportions are not additive"
        raise InputError(f"duplicates: the rows cannot be summed, as {cause}. Choose rows with `where`")
    if spec.duplicates != "error":
        return _aggregate_duplicates(table, spec, strata, diagnostics)

    index = int(np.argmax(is_repeat))
    first_line, second_line = cells.frame.index[rows[[index - 1, index]]]
    text = (
        f"two rows for {long_table.format_row_key(table.iloc[index])} (lines {first_line} and {second_line})"
    )
    text += f", and {is_repeat.sum() - 1:,} more duplicates" if is_repeat.sum() > 1 else ""
    if breakdown_column:
        text += f". Each {breakdown_column} includes all the cases, so sum over only one"
        choices = strata[breakdown_column].unique()
        answers = [{"where": {breakdown_column: choice}, "duplicates": "sum"} for choice in choices]
        raise AmbiguousInputError(Ambiguity(text, answers))
    is_binary = bool(np.isin(values, (0, 1)).all())  # like the outcomes of single cases
    is_exact_copy = not (strata or is_binary) and (np.diff(values) == 0)[is_repeat[1:]].all()
    is_summable = not (has_total or has_rates or is_exact_copy or any(map(names.is_calendar_name, strata)))
    is_case_data = is_binary or not any(map(names.is_count_name, value_columns))
    raise AmbiguousInputError(
        _create_ambiguity(text, cells, strata, region_columns, stratum_columns, is_summable, is_case_data)
    )


def _find_strata(cells: CellTable, rows: np.ndarray, is_repeat: np.ndarray, used_columns: set[str]) -> Strata:
    """Return the columns that differ between duplicates, the most discriminating first, at `rows`."""
    max_count = min(MAX_STRATUM_COUNT, MAX_STRATA_PER_ROW * (1 + len(rows) / (~is_repeat).sum()))
    strata, sort_keys = {}, {}
    for column in [column for column in cells.columns if column not in used_columns]:
        has_stratum_name = names.has_word(column, names.STRATUM_WORDS)
        is_numeric = not has_stratum_name and is_numeric_column(cells, column)
        is_data = is_numeric and (names.is_data_name(column) or names.parse_attribute(column))
        if is_data or names.is_person_name(column) or (names.is_code_name(column) and not has_stratum_name):
            continue
        texts = cells.get_texts(column)[rows]
        is_group = len(texts.categories) <= max_count and (
            has_stratum_name or not is_row_identifier(cells, column)
        )
        differing_proportion = (np.diff(texts.codes) != 0)[is_repeat[1:]].mean()
        if differing_proportion > 0 and (is_group or is_date_column(cells, column)):
            strata[column], sort_keys[column] = texts, (is_numeric, -differing_proportion)
    return {column: strata[column] for column in sorted(strata, key=sort_keys.__getitem__)}


def _compare_strata(strata: Strata, values: np.ndarray, is_repeat: np.ndarray) -> tuple[bool, str | None]:
    """Return whether any stratum is a total, and any column whose strata each break down the same cases.

    A total that is given for nearly every region and date raises `ReparseRequired`, to select it.
    """
    has_total, breakdown_column, key_indices = False, None, np.cumsum(~is_repeat) - 1
    for column, texts in strata.items():
        sums = _sum_by_stratum(texts, values, key_indices)
        nonzero = sums[sums.any(axis=1)]
        is_identical = len(strata) > 1 and len(nonzero) > 1 and (nonzero == nonzero[0]).all()
        if is_identical and np.unique(nonzero[0]).size >= MIN_DISTINCT_VALUE_COUNT:
            breakdown_column = breakdown_column or column

        if (total := find_total_label(texts, values, key_indices)) is not None:
            has_total = True
            if (
                np.logical_or.reduceat(texts == total, np.flatnonzero(~is_repeat)).mean()
                >= MIN_TOTAL_COVERAGE
            ):
                remark = f"only the rows where {column} is '{total}', which is the total of the others"
                raise ReparseRequired(remark, {"where": {column: total}})
    return has_total, breakdown_column


def find_total_label(texts: pd.Categorical, values: np.ndarray, key_indices: np.ndarray) -> str | None:
    """Return the one of `texts` that is named as the total of the others, or whose `values` are.

    Each argument has an element per row. `key_indices` numbers the distinct pairs of region and date.
    """
    sums = _sum_by_stratum(texts, values, key_indices)
    order = np.argsort(-sums.sum(axis=1), kind="stable")
    if totals := list(filter(names.is_total_label, texts.categories[order])):
        return totals[0]
    return texts.categories[order[0]] if is_sum(sums[order[0]], sums[order[1:]]) else None


def _sum_by_stratum(texts: pd.Categorical, values: np.ndarray, key_indices: np.ndarray) -> np.ndarray:
    """Sum `values` to an array of shape (stratum_count, key_count)."""
    sums = np.zeros((len(texts.categories), int(key_indices.max()) + 1))
    np.add.at(sums, (texts.codes, key_indices), np.nan_to_num(values))
    return sums


def _aggregate_duplicates(
    table: pd.DataFrame, spec: CountsFile | PopulationsFile, strata: Strata, diagnostics: ReadDiagnostics
) -> pd.DataFrame:
    groups = table.groupby(long_table.get_key_columns(table), observed=True)
    if strata:
        diagnostics.remarks.append(
            ("strata", f"{spec.key}: the {spec.duplicates} over {format_list(strata)}")
        )
    else:
        merged = groups.size().reset_index(name="row_count").query("row_count > 1")
        details = [f"the {spec.duplicates} of {row_count} rows" for row_count in merged["row_count"]]
        diagnostics.add_problem("merged rows", details, merged["region"], merged.get("date"))
    return groups.agg(spec.duplicates, skipna=spec.duplicates != "sum").reset_index()


def _create_ambiguity(
    text: str,
    cells: CellTable,
    strata: Strata,
    region_columns: list[str],
    stratum_columns: Sequence[str],
    is_summable: bool,
    is_case_data: bool,
) -> Ambiguity:
    """Extend `text`, which locates the duplicates, with the settings that could resolve them."""
    is_counts_file = isinstance(cells.spec, CountsFile)
    line_list: list[dict[str, Any]] = [{"line_list": True}] if is_counts_file and is_case_data else []
    if not strata:
        functions = ["sum", "mean", "max"] if is_summable else ["mean", "max"]
        text += ". Remove the duplicates, or merge them with `duplicates`"
        text += ", or set `line_list` if each row is a case" if line_list else ""
        return Ambiguity(text, [{"duplicates": function} for function in functions] + line_list)
    if is_counts_file and (date_columns := [column for column in strata if is_date_column(cells, column)]):
        text += (
            f". They differ in {format_list(date_columns)}. If that is the publication date, set `vintage`"
        )
        return Ambiguity(text, [{"vintage": column} for column in date_columns] + line_list)
    column, texts = next(iter(strata.items()))
    values = sorted(texts.unique(), key=lambda value: (not names.is_total_label(value), value))
    options: dict[str, list[dict[str, Any]]] = {}
    if is_summable:
        options["sum them with `duplicates`"] = [{"duplicates": "sum"}]
    options["choose rows with `where`"] = [
        {"where": {column: each}} for each in values[:PROPOSED_STRATUM_COUNT]
    ]
    if is_counts_file:
        options["make each a `region`"] = [{"region": [*region_columns, column]}]
        options["a `stratum`"] = [{"stratum": [*stratum_columns, column]}]
    text += f". They differ in {format_list(strata, max_count=3)} ({format_list(values, max_count=6)})"
    answers = [answer for option_answers in options.values() for answer in option_answers]
    return Ambiguity(f"{text}: {', or '.join(options)}", answers + line_list)
