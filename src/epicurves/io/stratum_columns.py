"""Find the columns that identify strata, such as diseases and age groups, and label each row with its own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError
from epicurves.data.long_table import factorize_combinations
from epicurves.io import column_names as names
from epicurves.io.cells import CellTable, take_categorical
from epicurves.io.column_roles import find_variable_column, find_vintage_column, is_date_column
from epicurves.io.numbers import is_numeric_column
from epicurves.io.region_columns import find_region_columns, is_determined_by, is_row_identifier

# The label of a row whose stratum is blank.
UNKNOWN_STRATUM = "Unknown"
# A column with more distinct values is not examined for the names of diseases.
MAX_DISEASE_COUNT = 200


@dataclass(frozen=True)
class ParsedStrata:
    """The stratum of each record of a table.

    Attributes
    ----------
    labels : Categorical of length record_count
    levels : DataFrame
        Indexed by label: the stratum's value in each of the columns from which it was built.
    """

    labels: pd.Categorical
    levels: pd.DataFrame

    @property
    def columns(self) -> list[str]:
        return self.levels.columns.tolist()

    @property
    def demographic_columns(self) -> list[str]:
        """The columns that partition a population, so that counts may be summed over them."""
        return list(filter(names.is_demographic_name, self.columns))


def find_stratum_columns(cells: CellTable) -> list[str]:
    """List the columns given by the `stratum` setting, or else those of diseases, age groups and sexes."""
    declared_names = getattr(cells.spec, "stratum", None)
    if declared_names is not None:
        columns = [cells.require_column(name, "stratum") for name in declared_names]
        for column in columns:
            if column in find_region_columns(cells)[: len(cells.spec.region or [])]:
                raise InputError(f"stratum: '{column}' is also set as `region`. Remove one of the settings")
            if is_date_column(cells, column) or (
                names.is_count_name(column) and is_numeric_column(cells, column)
            ):
                raise InputError(f"stratum: '{column}' holds dates or counts. Choose a column of groups")
        return columns
    assigned = {*find_region_columns(cells), find_variable_column(cells)}
    candidates = [column for column in cells.columns if column not in assigned]
    columns = [column for column in candidates if _has_diseases(cells, column)]
    columns += [name for name in candidates if names.DEMOGRAPHIC_COLUMN.fullmatch(names.normalize_name(name))]
    return [column for column in dict.fromkeys(columns) if cells.count_distinct(column) > 1]


def _has_diseases(cells: CellTable, column: str) -> bool:
    """Whether `column` is named for diseases, or most of its values are the names of some."""
    is_named = names.DISEASE_COLUMN.fullmatch(names.normalize_name(column))
    if is_numeric_column(cells, column):
        return bool(is_named) and names.is_code_name(column)
    if is_named or cells.count_distinct(column) > MAX_DISEASE_COUNT:
        return bool(is_named)
    labels = cells.get_texts(column).categories
    return sum(names.has_word(label, names.DISEASE_WORDS) for label in labels) > len(labels) / 2


def parse_strata(
    cells: CellTable, columns: list[str], record_keys: list[np.ndarray], record_rows: np.ndarray | None
) -> ParsedStrata | None:
    """Label each record with its stratum, or return None if none of `columns` distinguishes strata.

    Parameters
    ----------
    cells : CellTable
    columns : list of str
        The result of `find_stratum_columns`.
    record_keys : list of ndarray of shape (record_count,)
        Integer codes of each record's region and date.
    record_rows : ndarray of shape (record_count,), optional
        The row of `cells` for each record, if they differ.
    """
    rows = slice(None) if record_rows is None else record_rows
    if getattr(cells.spec, "stratum", None) is None:
        if vintage_column := find_vintage_column(cells):
            record_keys = [*record_keys, cells.get_texts(vintage_column).codes[rows]]
        columns = _select_distinguishing_columns(cells, columns, record_keys, rows)
    if not columns:
        return None
    for column in filter(names.is_person_name, columns):
        raise InputError(f"stratum: '{column}' identifies persons. Choose a column of groups")
    texts = {column: cells.get_texts(column) for column in columns}
    codes, example_rows = factorize_combinations([each.codes for each in texts.values()])
    levels = pd.DataFrame({column: each[example_rows] for column, each in texts.items()}).astype("str")
    levels = levels.replace("", UNKNOWN_STRATUM)
    labels = pd.Categorical(levels.agg(", ".join, axis=1))
    levels = levels.set_axis(pd.Index(labels, "str")).drop_duplicates().sort_index()
    return ParsedStrata(take_categorical(labels, codes[rows]), levels)


def _select_distinguishing_columns(
    cells: CellTable, columns: list[str], record_keys: list[np.ndarray], rows: np.ndarray | slice
) -> list[str]:
    """Drop from `columns` the synonyms of others, and the demographic ones that only describe a record."""
    key_codes, key_rows = factorize_combinations(record_keys)
    selected: list[str] = []
    for column in sorted(columns, key=lambda name: (-cells.count_distinct(name), names.is_code_name(name))):
        if any(is_determined_by(cells, column, other) for other in selected):
            continue
        if names.is_demographic_name(column):
            pair_rows = factorize_combinations([key_codes, cells.get_texts(column).codes[rows]])[1]
            # The `duplicates` setting merges the groups of a population, but never diseases.
            is_merged = getattr(cells.spec, "duplicates", "error") != "error"
            if is_merged or len(pair_rows) == len(key_rows):
                continue
        elif is_row_identifier(cells, column) and len(key_rows) == len(key_codes) > 1:
            continue
        selected.append(column)
    return [column for column in columns if column in selected]
