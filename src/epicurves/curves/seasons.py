"""Curves that are repeated seasons of the same regions, and so are compared within each season."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from epicurves.core.columns import require_columns
from epicurves.core.errors import InputError
from epicurves.curves.sample import (
    CurveSample,
    build_time_nodes,
    compute_node_totals,
    find_nearest_nodes,
    interpolate_rows,
    select_region_rows,
)
from epicurves.data.selection import CurveSelection

# A season with fewer regions has no mean of its own, and is pooled with the largest season.
MIN_REGIONS_PER_SEASON = 3


@dataclass(frozen=True)
class Seasons:
    """The region and the season of each curve. Without seasons, each curve is its own region.

    Attributes
    ----------
    region_indices, season_indices : ndarray of int of shape (curve_count,)
        Both are numbered from 0 without gaps.
    """

    region_indices: np.ndarray
    season_indices: np.ndarray

    @classmethod
    def from_table(cls, table: pd.DataFrame | None, curve_ids: pd.Index) -> Self:
        """Look up `curve_ids` in a table of region (the curve), place (its region) and season.

        If `table` is None or no season has enough regions, the curves are treated as independent.
        """
        if table is not None:
            require_columns(table, "seasons", ("region", "place", "season"))
            rows = select_region_rows(table, curve_ids, "seasons")[["place", "season"]]
            if rows.isna().any(axis=None) or rows.duplicated().any():
                raise InputError(
                    "seasons: each curve needs a place and a season, and each pair must be unique"
                )
            regions, seasons = (pd.factorize(rows[column], sort=True)[0] for column in rows)
            sizes = np.bincount(seasons)
            if sizes.max() >= MIN_REGIONS_PER_SEASON:
                seasons = np.where(sizes[seasons] < MIN_REGIONS_PER_SEASON, sizes.argmax(), seasons)
                return cls(regions, np.unique(seasons, return_inverse=True)[1])
        return cls(np.arange(len(curve_ids)), np.zeros(len(curve_ids), int))

    @property
    def region_count(self) -> int:
        return int(self.region_indices.max()) + 1

    @property
    def season_count(self) -> int:
        return int(self.season_indices.max()) + 1

    def subtract_medians(self, values: np.ndarray, is_reference: np.ndarray) -> np.ndarray:
        """Subtract from each row of `values` the median of its season.

        Parameters
        ----------
        values : ndarray of shape (curve_count, ...)
        is_reference : ndarray of bool of shape (curve_count,)
            The curves that define the median. A season without any uses all its curves.
        """
        medians = []
        for season in range(self.season_count):
            is_member = self.season_indices == season
            is_used = is_member & is_reference
            medians.append(np.median(values[is_used if is_used.any() else is_member], axis=0))
        return values - np.array(medians)[self.season_indices]

    def average_by_region(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Average `values` from shape (curve_count, k) to (region_count, k), with `weights` on the curves."""
        weights = np.ones(len(values)) if weights is None else weights
        weights = weights / np.bincount(self.region_indices, weights)[self.region_indices]
        means = np.zeros((self.region_count, values.shape[1]))
        np.add.at(means, self.region_indices, values * weights[:, None])
        return means


def center_within_seasons(sample: CurveSample, seasons: Seasons) -> tuple[CurveSample, np.ndarray]:
    """Replace the mean curve of each season by the overall mean curve.

    Returns
    -------
    centered : CurveSample
    offsets : ndarray of shape (season_count, node_count)
        What was subtracted, at evenly spaced times from the first of `sample` to the last.
    """
    if seasons.season_count == 1:
        return sample, np.zeros((1, 2))
    nodes = build_time_nodes(sample.times)
    season_totals = [
        compute_node_totals(sample.take(np.flatnonzero(seasons.season_indices == season)), nodes)
        for season in range(seasons.season_count)
    ]
    counts, sums = np.stack(season_totals, axis=1)
    # The mean of a single observation would leave no residual, so such nodes are interpolated.
    season_means = sums / np.where(counts > 1, counts, np.nan)
    overall_mean = sums.sum(axis=0) / counts.sum(axis=0).clip(1)
    offsets = np.array([_interpolate_missing(row) for row in season_means - overall_mean])
    cells = seasons.season_indices[sample.curve_indices], find_nearest_nodes(sample.times, nodes)
    return sample.with_values(sample.values - offsets[cells]), offsets


def interpolate_season_offsets(offsets: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Interpolate the `offsets` of `center_within_seasons` to shape (season_count, grid_size)."""
    return interpolate_rows(offsets, np.linspace(grid[0], grid[-1], offsets.shape[1]), grid)


def get_season_table(selection: CurveSelection) -> pd.DataFrame | None:
    """Return the table that `Seasons.from_table` takes, if `selection` is split into seasons."""
    return selection.regions[["region", "place", "season"]] if selection.season_start else None


def get_region_names(regions: pd.DataFrame) -> pd.Series:
    """Return the name, without its season, of each curve in rows of `CurveSelection.regions`."""
    names = [name.removesuffix(season).strip() for name, season in regions[["name", "season"]].to_numpy()]
    return pd.Series(names, regions.index)


def _interpolate_missing(row: np.ndarray) -> np.ndarray:
    observed = np.flatnonzero(np.isfinite(row))
    return np.interp(np.arange(len(row)), observed, row[observed]) if len(observed) else np.zeros(len(row))
