"""Detect dates that are far from all the others in a table, such as those with a mistyped year."""

from collections.abc import Callable

import numpy as np

from epicurves.core.errors import InputError, format_list

# The gap that separates outliers is this many times as long as any other. The first and last cases of an
# outbreak thin out gradually, and a seasonal series repeats its gap, so neither is rejected.
MIN_GAP_RATIO = 5
# Minimum gaps in days. The first exceeds the pause between two seasons of surveillance. The others apply to
# a single last date, which would become the present: with one row, or with under half the usual rows.
MIN_GAP_DAYS, MIN_LAST_ROW_GAP_DAYS, MIN_PARTIAL_DATE_GAP_DAYS = 270, 150, 56
# At each end, at most this many dates are outliers, and one for every so many dates.
MAX_OUTLIER_COUNT, DATES_PER_OUTLIER = 5, 8
# Minimum number of dates from which the usual gap is known: of a series, and of irregular events.
MIN_SERIES_DATE_COUNT, MIN_EVENT_DATE_COUNT = 4, 8


def check_date_outliers(
    dates: np.ndarray, codes: np.ndarray, locate_rows: Callable[[np.ndarray], str], *, is_series: bool
) -> None:
    """Raise `InputError` if the first or last few dates are far from all the others.

    Parameters
    ----------
    dates : ndarray of shape (token_count,)
        Of dtype datetime64, in any order and possibly with duplicates.
    codes : ndarray of shape (row_count,)
        The index in `dates` for each row.
    locate_rows : callable
        Formats the location of row indices.
    is_series : bool
        Whether rows are expected at regular dates, unlike those of a line list.
    """
    days, day_indices = np.unique(dates.astype("datetime64[D]"), return_inverse=True)
    if len(days) < (MIN_SERIES_DATE_COUNT if is_series else MIN_EVENT_DATE_COUNT):
        return
    gaps = np.diff(days).astype(int)
    min_gaps = np.full(len(gaps), MIN_GAP_DAYS)
    if gaps[-1] > MIN_PARTIAL_DATE_GAP_DAYS:
        row_counts = np.bincount(day_indices[codes])
        if is_series and row_counts[-1] < np.median(row_counts) / 2:
            min_gaps[-1] = MIN_PARTIAL_DATE_GAP_DAYS
        elif row_counts[-1] == 1:
            min_gaps[-1] = MIN_LAST_ROW_GAP_DAYS
    end_count = np.clip(len(days) // DATES_PER_OUTLIER, 1, MAX_OUTLIER_COUNT)
    positions = np.arange(len(gaps))
    is_leading, is_trailing = positions < end_count, positions >= len(gaps) - end_count
    is_candidate = (is_leading | is_trailing) & (gaps > min_gaps)
    is_cut = is_candidate & (gaps > MIN_GAP_RATIO * gaps[~is_candidate].max())
    if not is_cut.any():
        return

    first = positions[is_cut & is_leading].max(initial=-1) + 1
    last = positions[is_cut & is_trailing].min(initial=len(gaps))
    outliers = np.r_[days[:first], days[last + 1 :]]
    distance = np.maximum(days[first] - outliers, outliers - days[last]).astype(int).min()
    rows = np.flatnonzero(((day_indices < first) | (day_indices > last))[codes])
    verb = "is" if len(outliers) == 1 else "are at least"
    raise InputError(
        f"{locate_rows(rows)}: {format_list(outliers)} {verb} {distance:,} days from the other dates "
        f"({days[first]} to {days[last]}). Correct or remove {'it' if len(outliers) == 1 else 'them'}"
    )
