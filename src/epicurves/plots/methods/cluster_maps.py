"""Choropleth maps of a clustering: each region's cluster, and its timing."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from epicurves.core.results import Tables, read_summary
from epicurves.curves.cluster_matching import find_matching_rank
from epicurves.curves.seasons import get_region_names
from epicurves.plots.maps import draw_map, get_short_names
from epicurves.plots.style import PAGE_WIDTH, PALE, PALETTE, SEQUENTIAL
from epicurves.report.interface import attach_caption
from epicurves.report.map_projection import project_map

# The last cluster has the lowest curves and is often the largest, so its colour is grey.
CLUSTER_COLOURS = (*PALETTE[:-1], "#999999")
# This colormap contains no grey, which marks a region without a value.
TIMING_COLORMAP = "RdYlBu"
# The colour scale ends at this quantile of the absolute delays, so that outliers do not compress it.
COLOUR_LIMIT_QUANTILE = 0.95
MAX_MAP_COUNT = 6
# Heights in inches: the limits on one large map, all large maps and all small maps, and that of a title.
MAX_MAP_HEIGHT, MAX_LARGE_MAPS_HEIGHT, MAX_SMALL_MAPS_HEIGHT, TITLE_HEIGHT = 4.2, 8.0, 3.4, 0.3


def get_cluster_colours(cluster_count: int) -> pd.Series:
    """Return a colour for each cluster, indexed from 1."""
    colours = list(CLUSTER_COLOURS[:cluster_count])
    if cluster_count > len(CLUSTER_COLOURS):
        colours = [to_hex(colour) for colour in mpl.colormaps[SEQUENTIAL](np.linspace(0, 1, cluster_count))]
    return pd.Series(colours, range(1, cluster_count + 1))


@attach_caption("Each region's cluster. Remote regions are inset, and may be drawn to a smaller scale.")
def draw_cluster_map(tables: Tables, *, published: Mapping[str, Any] | None = None) -> Figure | None:
    """Map the clusters and, given the `sizes` and `members` of a `published` partition, its optimum too."""
    if not read_summary(tables)["divided"]:
        return None
    labels, regions = tables["labels"].set_index("region"), tables["regions"].set_index("region")
    shown_labels = labels.loc[labels["placed"] | ~labels["placed"].any(), "cluster"]
    layers = {"": shown_labels}
    if regions["place"].nunique() < tables["clusters"]["size"].sum():
        layers = dict(list(shown_labels.groupby(regions["season"]))[-MAX_MAP_COUNT:])
    elif published is not None:
        layers = _select_optima(tables, published)
    colours = get_cluster_colours(len(tables["clusters"]))
    layers = {title: _index_by_region(layer.map(colours), regions) for title, layer in layers.items()}
    figure, unlocated_count = _draw_maps(tables, layers, labels["cluster"], large_count=2 if published else 1)
    handles = [Patch(color=colour, label=f"Cluster {cluster}") for cluster, colour in colours.items()]
    if len(shown_labels) < len(labels):
        handles.append(Patch(color=PALE, label="Too few cases"))
    figure.legend(
        handles=handles,
        title=f"Not shown (no location): {unlocated_count:,} of the regions" if unlocated_count else None,
        loc="outside lower center",
        ncols=min(len(colours) + 1, 9),
        handlelength=1,
        columnspacing=1,
    )
    return figure


@attach_caption("Each region's timing relative to the median region. Grey regions have too few cases.")
def draw_timing_map(tables: Tables) -> Figure | None:
    """Map the mean timing, and that of the latest seasons or the largest waves."""
    mean_delays = tables["usual_timing"].set_index("region")["days_late"]
    if mean_delays.empty:
        return None
    waves, regions = tables["waves"].set_index("region"), tables["regions"].set_index("region")
    if waves["wave"].max() > 1:
        largest = waves.groupby("wave")["share"].first().nlargest(MAX_MAP_COUNT - 1).index
        by_wave = waves[waves["wave"].isin(largest)].groupby("wave")
        periods = [(_format_wave_title(rows), rows["days_late"]) for _, rows in by_wave]
    else:
        by_season = waves["days_late"].groupby(regions.loc[waves.index, "season"].to_numpy())
        periods = list(by_season)[1 - MAX_MAP_COUNT :]
    layers = {"": mean_delays}
    if len(periods) > 1:
        layers = {"On average": mean_delays}
        layers |= {title: _index_by_region(delays.dropna(), regions) for title, delays in periods}

    limit = max(pd.concat(layers).abs().quantile(COLOUR_LIMIT_QUANTILE), 1e-9)
    scale = ScalarMappable(Normalize(-limit, limit), mpl.colormaps[TIMING_COLORMAP])
    layers = {
        title: pd.Series([to_hex(rgba) for rgba in scale.to_rgba(delays.to_numpy())], delays.index, "str")
        for title, delays in layers.items()
    }
    figure, unlocated_count = _draw_maps(tables, layers, regions["place"].map(mean_delays), large_count=1)
    unit = "Time" if read_summary(tables)["time_axis"] == "numbers" else "Days"
    note = f" (no location for {unlocated_count:,} of the regions)" if unlocated_count else ""
    colorbar = figure.colorbar(
        scale, ax=figure.axes, location="bottom", shrink=0.5, aspect=35, pad=0.02, extend="both"
    )
    colorbar.set_label(f"{unit} early (−) or late (+){note}")
    colorbar.outline.set_visible(False)
    return figure


def _format_wave_title(rows: pd.DataFrame) -> str:
    center = rows["middle"].median()
    return f"Wave of {center:%B %Y}" if isinstance(center, pd.Timestamp) else f"Wave {rows['wave'].iloc[0]}"


def _index_by_region(values: pd.Series, regions: pd.DataFrame) -> pd.Series:
    """Replace the curve identifiers in the index of `values` by their regions."""
    return values.groupby(regions["place"][values.index].to_numpy()).first()


def _draw_maps(
    tables: Tables, layers: Mapping[str, pd.Series], sort_keys: pd.Series, large_count: int
) -> tuple[Figure, int]:
    """Draw a map of each titled layer of colours. Also return the number of regions without a location.

    The first `large_count` maps have labels and a row each, and the others form a grid. If no region has a
    location, regions are tiles in the order of `sort_keys`.
    """
    regions = tables["regions"].set_index("region")
    regions = regions.assign(name=get_region_names(regions)).loc[sort_keys.sort_values(kind="stable").index]
    regions = regions.groupby("place", sort=False).first()
    projection = project_map(regions[["longitude", "latitude"]], tables["outlines"])
    width, height = np.ptp(projection.vertices, axis=0).clip(0.1)
    large_count, small_count = min(large_count, len(layers)), max(len(layers) - large_count, 0)

    def compute_scale(column_count: int, max_height: float) -> float:
        return min(0.85 * PAGE_WIDTH / column_count / width, max_height / height)

    def compute_small_scale(column_count: int) -> float:
        row_count = ceil(max(small_count, 1) / column_count)
        return compute_scale(column_count, MAX_SMALL_MAPS_HEIGHT / row_count - TITLE_HEIGHT)

    column_count = max(range(1, max(small_count, 1) + 1), key=compute_small_scale)
    large_scale = compute_scale(1, min(MAX_MAP_HEIGHT, MAX_LARGE_MAPS_HEIGHT / large_count - TITLE_HEIGHT))
    small_scale = compute_small_scale(column_count)
    row_scales = np.repeat([large_scale, small_scale], [large_count, ceil(small_count / column_count)])
    row_heights = row_scales * height + TITLE_HEIGHT
    figure = Figure(figsize=(PAGE_WIDTH, row_heights.sum() + 0.4), layout="constrained")
    grid = figure.add_gridspec(len(row_heights), column_count, height_ratios=row_heights)
    for index, (title, colours) in enumerate(layers.items()):
        if index < large_count:
            axes = figure.add_subplot(grid[index, :])
            draw_map(axes, projection, colours, get_short_names(regions), large_scale)
        else:
            row, column = divmod(index - large_count, column_count)
            axes = figure.add_subplot(grid[large_count + row, column])
            draw_map(axes, projection, colours, None, small_scale)
        axes.set_title(title)
    return figure, len(regions) - len(projection.anchors)


def _select_optima(tables: Tables, published: Mapping[str, Any]) -> dict[str, pd.Series]:
    """Return, by title, the labels of the best optimum and of the one that matches `published`."""
    optima = tables["optima"].set_index("rank")
    labels = tables["optimum_labels"].set_index(["rank", "region"])["cluster"]
    matching_rank = find_matching_rank(tables["optimum_labels"], published["sizes"], published["members"])
    if matching_rank is None:
        titles = {1: "The best solution; none matches the published one"}
    else:
        titles = {1: "The best solution"}
        titles[matching_rank] = f"The solution that matches the published one: rank {matching_rank}"
    layers = {}
    for rank, title in titles.items():
        optimum = optima.loc[rank]
        log_likelihood = f"{optimum['log_likelihood']:,.1f}".replace("-", "−")
        details = (
            f"Sizes {optimum['sizes']}; log-likelihood {log_likelihood};"
            f" reached by {optimum['share_of_starts']:.1%} of starts"
        )
        layers[f"{title}\n{details}"] = labels[rank]
    return layers
