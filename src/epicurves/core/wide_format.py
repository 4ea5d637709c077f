"""Conversion of arrays and wide frames, which have one row per region, to long tables."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from epicurves.core.columns import parse_dates
from epicurves.core.errors import InputError, format_list

TableLike: TypeAlias = pd.DataFrame | ArrayLike
"""A long table, or a wide frame or two-dimensional array with one row per region."""


def to_long_table(data: TableLike, name: str = "curves") -> pd.DataFrame:
    """Convert `data` to a table of region, date and value.

    Parameters
    ----------
    data : DataFrame or array-like of shape (region_count, date_count)
        A long table is returned unchanged. In a wide frame, the index holds the regions and the column
        labels the dates. Labels that are neither dates nor numbers become 0, 1, 2, ..., as an array's do.
    name : str, default="curves"
        The name of the caller's argument, for error messages.

    Examples
    --------
    >>> to_long_table([[5, 6], [7, np.nan]]).to_numpy().tolist()
    [[0.0, 0.0, 5.0], [0.0, 1.0, 6.0], [1.0, 0.0, 7.0], [1.0, 1.0, nan]]
    """
    if isinstance(data, pd.DataFrame):
        if {"date", "value"} & {str(column).lower() for column in data.columns}:
            return data
        frame = data.set_index("region") if "region" in data else data
    else:
        try:
            frame = pd.DataFrame(_to_matrix(data))
        except ValueError as error:
            raise InputError(f"{name} must be a table, or an array with one row per curve: {error}") from None
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and _parse_labels(frame.columns) is None:
        raise InputError(f"{name} has a row for each date. A row must be a curve: pass its transpose, `.T`")
    if frame.index.has_duplicates:
        duplicates = frame.index[frame.index.duplicated()].unique()
        raise InputError(f"{name} has two rows for {format_list(duplicates)}")
    try:
        values = frame.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must hold numbers alone, with one row per curve, or have the columns region, date, value"
        ) from None
    rows, columns = np.indices(values.shape).reshape(2, -1)
    regions, times = frame.index.to_flat_index(), parse_column_times(frame.columns)
    return pd.DataFrame({"region": regions[rows], "date": times[columns], "value": values.ravel()})


def parse_column_times(labels: pd.Index) -> pd.Index:
    """Parse the column `labels` of a wide frame as dates or numbers, or else return 0, 1, 2, ..."""
    times = _parse_labels(labels)
    return pd.RangeIndex(len(labels)) if times is None else times


def _to_matrix(data: ArrayLike) -> np.ndarray:
    matrix = (
        np.ma.filled(data.astype(float), np.nan) if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    )
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise ValueError(f"it has the shape {matrix.shape} and the dtype {matrix.dtype}")
    return matrix


def _parse_labels(labels: pd.Index) -> pd.Index | None:
    """Parse labels, including strings from a CSV header, as dates or numbers. None if they are neither."""
    if isinstance(labels, pd.MultiIndex):
        labels = labels.get_level_values(-1)
    labels = labels.infer_objects()
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    if labels.inferred_type != "string":
        return labels
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.notna().all():
        return numbers
    has_dates = labels.str.match(r"\d+[-/.]\d").any()
    return pd.DatetimeIndex(parse_dates(labels.to_series(), "a column label")) if has_dates else None
