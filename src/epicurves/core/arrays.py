"""Operations along the time axis of arrays of shape (series_count, date_count). NaN is a missing value."""

import numpy as np


def accumulate_any(mask: np.ndarray) -> np.ndarray:
    """Return True from the first True in each row of `mask` onwards (a cumulative OR)."""
    return np.logical_or.accumulate(mask, axis=1)


def accumulate_any_reversed(mask: np.ndarray) -> np.ndarray:
    """Return True up to and including the last True in each row of `mask`."""
    return accumulate_any(mask[:, ::-1])[:, ::-1]


def mask_span(mask: np.ndarray) -> np.ndarray:
    """Return True from the first to the last True in each row of `mask`, inclusive."""
    return accumulate_any(mask) & accumulate_any_reversed(mask)


def mask_first_observations(values: np.ndarray) -> np.ndarray:
    """Return True at the first value in each row of `values` that is not NaN."""
    is_observed, is_first = ~np.isnan(values), np.zeros(values.shape, bool)
    is_first[np.arange(len(values)), is_observed.argmax(axis=1)] = is_observed.any(axis=1)
    return is_first


def find_previous_true(mask: np.ndarray) -> np.ndarray:
    """For each cell, find the column of the last True strictly before it in `mask`, or -1."""
    columns = np.full(mask.shape, -1, np.int32)
    columns[:, 1:] = np.where(mask, np.arange(mask.shape[1], dtype=np.int32), -1)[:, :-1]
    return np.maximum.accumulate(columns, axis=1)


def find_next_true(mask: np.ndarray) -> np.ndarray:
    """For each cell, find the column of the first True at or after it in `mask`, or `date_count`."""
    columns = np.where(mask, np.arange(mask.shape[1], dtype=np.int32), mask.shape[1])
    return np.minimum.accumulate(columns[:, ::-1], axis=1)[:, ::-1]


def shift_values(values: np.ndarray, periods: int, fill_value: float = np.nan) -> np.ndarray:
    """Lag `values` by `periods` along the last axis, or lead them if `periods` is negative.

    >>> shift_values(np.array([1, 2, 3]), 1), shift_values(np.array([1, 2, 3]), -2, fill_value=0)
    (array([nan,  1.,  2.]), array([3, 0, 0]))
    """
    shifted = np.full(values.shape, fill_value, np.result_type(values, fill_value))
    overlap = max(values.shape[-1] - abs(periods), 0)
    if periods >= 0:
        shifted[..., periods:] = values[..., :overlap]
    else:
        shifted[..., :overlap] = values[..., -periods:]
    return shifted


def forward_fill(values: np.ndarray) -> np.ndarray:
    """Replace NaN along the last axis by the last observation. Leading NaN remain."""
    source_indices = np.where(np.isnan(values), 0, np.arange(values.shape[-1]))
    return np.take_along_axis(values, np.maximum.accumulate(source_indices, axis=-1), axis=-1)


def compute_increments(cumulative: np.ndarray) -> np.ndarray:
    """Difference cumulative counts. The first observation after a gap includes the whole gap.

    >>> compute_increments(np.array([[np.nan, 2, 5, np.nan, 9]])).tolist()
    [[nan, 2.0, 3.0, nan, 4.0]]
    """
    if not np.isnan(cumulative).any():
        increments = np.empty(cumulative.shape)
        increments[:, :1] = cumulative[:, :1]
        np.subtract(cumulative[:, 1:], cumulative[:, :-1], out=increments[:, 1:])
        return increments
    previous = find_previous_true(~np.isnan(cumulative))
    return cumulative - np.where(previous < 0, 0, np.take_along_axis(cumulative, previous, axis=1))


def compute_cumulative_sums(counts: np.ndarray) -> np.ndarray:
    """Accumulate `counts` over time. A NaN adds nothing, and remains NaN in the result."""
    return np.where(np.isnan(counts), np.nan, np.nancumsum(counts, axis=1))


def take_windows(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return the values at `offsets` from each cell, or NaN. Shape (cell_count, offset_count)."""
    indices = columns[:, None] + offsets
    is_inside = (indices >= 0) & (indices < values.shape[1])
    return np.where(is_inside, values[rows[:, None], np.where(is_inside, indices, 0)], np.nan)


def compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Compute the lower median of the observed values in each row, or NaN if there are none."""
    observed_count = (~np.isnan(values)).sum(axis=1)
    return np.sort(values, axis=1)[np.arange(len(values)), np.maximum(observed_count - 1, 0) // 2]
