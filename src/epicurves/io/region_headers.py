"""Recognise headers that name a region, such as "Guinea", or a measure and a region: "Cases_Guinea"."""

import re

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError, format_list
from epicurves.data.settings import CountsFile
from epicurves.io import column_names as names
from epicurves.io.ambiguity import Ambiguity, AmbiguousInputError
from epicurves.io.cells import CellTable
from epicurves.io.column_names import has_word, normalize_name
from epicurves.io.numbers import is_numeric_column, parse_numeric_column
from epicurves.io.region_columns import find_region_columns

# Minimum number of regions, if their names are in lower case or if there is only one measure.
MIN_UNCONFIRMED_REGION_COUNT = 3
# Columns are regions if less than this proportion of them are named like measures.
MAX_MEASURE_NAME_PROPORTION = 1 / 3
# Up to this many columns with unrecognised names may be either measures or regions.
MAX_AMBIGUOUS_COLUMN_COUNT = 5
# A name of up to this many characters is taken for a region's abbreviation.
MAX_ABBREVIATION_LENGTH = 3

LOWER_CASE_REGION_WORDS = names.split_words(
    "north south east west central centre center urban rural region total"
)
ENGLISH_DATE_WORDS = names.split_words("date week day month year time period column")
MEASURE_WORDS = names.COUNT_WORDS | names.COVARIATE_WORDS | names.RATE_WORDS | names.CUMULATIVE_WORDS
# A number in a name, as in "50% and over", which does not make it the name of a proportion.
LITERAL_PERCENTAGE = re.compile(r"\d+%")
HEADER_SEPARATOR = re.compile(r"[_:.\s-]+")
COUNT_HEADER_WORDS = names.COUNT_WORDS | names.INCIDENT_WORDS | names.CUMULATIVE_WORDS
# Words that qualify a measure, and so do not name a region.
QUALIFIER_WORDS = names.split_words("imported local community severe mild adult adults child children lab")
NON_REGION_WORDS = COUNT_HEADER_WORDS | QUALIFIER_WORDS | names.COVARIATE_WORDS | names.DENOMINATOR_WORDS


def find_region_headers(
    cells: CellTable,
    spec: CountsFile,
    numeric_columns: list[str],
    date_columns: list[str],
    has_unique_dates: bool,
) -> list[str] | None:
    """List the columns that each hold one region's values, or return None if the table is long."""
    region_columns = find_region_columns(cells)
    # With one row per date, a numeric column called "Ward" or "City" is a region of that name.
    homonyms = [
        name
        for name in (region_columns if has_unique_dates and not spec.region else [])
        if is_numeric_column(cells, name) and cells.count_distinct(name) > 1
    ]
    headers = numeric_columns + homonyms
    if spec.layout != "regions":
        if (
            spec.place
            or spec.measures
            or spec.ratios
            or set(region_columns) - set(homonyms)
            or len(headers) < 2
        ):
            return None
        measure_names = [
            name
            for name in headers
            if has_word(LITERAL_PERCENTAGE.sub("", name), MEASURE_WORDS) or names.parse_attribute(name)
        ]
        keys = list(map(normalize_name, headers))
        has_plain_measure = any(
            key in names.COUNT_WORDS or names.PATHOGEN_LOAD_NAME.fullmatch(key) for key in keys
        )
        if has_plain_measure or len(measure_names) / len(headers) >= MAX_MEASURE_NAME_PROPORTION:
            return None
        _check_region_headers(headers, date_columns)
    return [
        name
        for name in cells.columns
        if (name in headers or _is_all_missing(cells, name))
        and normalize_name(name) not in {*names.COVARIATE_WORDS, "population"}
    ]


def _check_region_headers(headers: list[str], date_columns: list[str]) -> None:
    """Raise an ambiguity if a few `headers`, in lower case or in another language, may be measures."""
    is_english = all(has_word(name, ENGLISH_DATE_WORDS) for name in date_columns)

    def is_possible_measure(name: str) -> bool:
        is_word = len(name) > MAX_ABBREVIATION_LENGTH and not any(map(str.isdigit, name))
        return is_word and not has_word(name, LOWER_CASE_REGION_WORDS) and (name.islower() or not is_english)

    if len(headers) <= MAX_AMBIGUOUS_COLUMN_COUNT and all(map(is_possible_measure, headers)):
        text = f"the columns {format_list(headers)} could be measures or regions. Set `measures` or `layout`"
        raise AmbiguousInputError(Ambiguity(text, [{"measures": headers}, {"layout": "regions"}]))


def _is_all_missing(cells: CellTable, column: str) -> bool:
    try:
        return bool(np.isnan(parse_numeric_column(cells, column)).all())
    except InputError:
        return False


def melt_compound_headers(cells: CellTable, spec: CountsFile) -> CellTable:
    """Return `cells` with a row per region and a column per measure, if its headers are compound."""
    if spec.layout in ("long", "dates") or spec.place or find_region_columns(cells):
        return cells
    headers = {column: parts for column in cells.columns if (parts := _split_header(column))}
    measures, regions = (list(dict.fromkeys(parts[index] for parts in headers.values())) for index in (0, 1))
    cumulative_names = spec.cumulative if isinstance(spec.cumulative, list) else []
    declared_names = [*(spec.measures or {}).values(), *spec.kinds, *cumulative_names]
    id_columns = [column for column in cells.columns if column not in headers]
    is_confirmed = [len(measures) > 1, not any(map(str.islower, regions))]
    if (
        len(regions) < (2 if all(is_confirmed) else MIN_UNCONFIRMED_REGION_COUNT)
        or not any(is_confirmed)
        or len(set(headers.values())) < len(headers)
        or len(headers) <= len(measures) * len(regions) / 2
        or any(cells.find_column(names.normalize_name(name)) in headers for name in declared_names)
        or any(map(names.is_count_name, id_columns))
    ):
        return cells
    frame, tables = cells.frame.astype(object), []
    for region in regions:
        renamed = {column: measure for column, (measure, each) in headers.items() if each == region}
        tables.append(frame[[*id_columns, *renamed]].rename(columns=renamed).assign(region=region))
    return CellTable(pd.concat(tables).fillna(""), spec, cells.separator)


def _split_header(header: str) -> tuple[str, str] | None:
    """Split `header` into a measure and a region, in either order, or return None.

    >>> [_split_header(header) for header in ("Cases_SierraLeone", "New York new cases", "cases_male")]
    [('Cases', 'Sierra Leone'), ('new cases', 'New York'), None]
    """
    words = list(filter(None, HEADER_SEPARATOR.split(header)))
    splits = [(words[:index], words[index:]) for index in range(1, len(words))]
    for measure_words, region_words in [*splits, *(split[::-1] for split in splits)]:
        measure, region = " ".join(measure_words), " ".join(region_words)
        is_measure = names.split_words(measure) <= COUNT_HEADER_WORDS | {"total"} and names.is_count_name(
            measure
        )
        key = names.TOPONYM_WITH_NEW.sub("", names.normalize_name(region))
        is_qualifier = names.has_word(key, NON_REGION_WORDS) or names.SECONDARY_MEASURE.search(key)
        if is_measure and region[0].isalpha() and not (is_qualifier or names.is_derived_name(region)):
            return measure, re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", region)
    return None
