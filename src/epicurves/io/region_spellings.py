"""Merge the labels that denote one region, unless their dates show that they are two."""

from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import combinations

import numpy as np
import pandas as pd

# Labels that alternate under one code are one region only if they are this similar, or one is this rare.
MIN_SPELLING_SIMILARITY, MAX_STRAY_DATE_COUNT = 0.6, 2


def merge_labels(
    labels: pd.Series,
    keys: pd.Series,
    get_report_dates: Callable[[np.ndarray], np.ndarray],
    min_agreement: float = 0,
) -> pd.Series:
    """Replace the `labels` that share one of `keys` by the most frequent, unless they overlap in time.

    `get_report_dates` maps a mask over `labels` to the dates of their rows. Nothing is replaced if the
    proportion of keys without such an overlap is below `min_agreement`.
    """
    if keys.is_unique:
        return labels
    pairs = pd.DataFrame({"label": labels, "key": keys}).query("key != '' and label != ''").drop_duplicates()
    shared = pairs[pairs.duplicated("key", keep=False) & ~pairs.duplicated("label", keep=False)]
    replacements: dict[str, str] = {}
    conflict_count, max_conflict_count = 0, (1 - min_agreement) * pairs["key"].nunique()
    for _, variants in shared.groupby("key")["label"]:
        dates = {label: get_report_dates((labels == label).to_numpy()) for label in sorted(variants)}
        if not any(_is_distinct_pair(*pair, dates) for pair in combinations(dates, 2)):
            replacements |= dict.fromkeys(dates, max(dates, key=lambda label: len(dates[label])))
        elif (conflict_count := conflict_count + 1) > max_conflict_count:
            return labels
    return labels.replace(replacements)


def _is_distinct_pair(first: str, second: str, dates: dict[str, np.ndarray]) -> bool:
    """Whether two labels are different regions, given the `dates` of each.

    A new name succeeds the old one, so dissimilar names that alternate are two regions.
    """
    if _has_overlap(dates[first], dates[second]):
        return True
    start, end = max(dates[first].min(), dates[second].min()), min(dates[first].max(), dates[second].max())
    concurrent_count = min(((dates[each] >= start) & (dates[each] <= end)).sum() for each in (first, second))
    similarity = SequenceMatcher(None, first.casefold(), second.casefold()).ratio()
    return concurrent_count > MAX_STRAY_DATE_COUNT and similarity < MIN_SPELLING_SIMILARITY


def _has_overlap(first_dates: np.ndarray, second_dates: np.ndarray) -> bool:
    """Whether two series share half the dates of the shorter. A single misspelt row does not count."""
    shorter_count, longer_count = sorted(len(pd.unique(dates)) for dates in (first_dates, second_dates))
    shared_count = len(np.intersect1d(first_dates, second_dates))
    return shared_count >= max(shorter_count / 2, 1 if longer_count == 1 else 2)
