"""Map projection, insets and label anchors."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path

from epicurves.report.map_projection import project_map

NO_OUTLINES = pd.DataFrame(columns=["region", "ring", "longitude", "latitude"])


def build_squares(**corners):
    """Build centroids and outlines of one-degree squares, given their lower left corners."""
    rows = [
        (region, ring, (east + right + 180) % 360 - 180, north + up)
        for ring, (region, (east, north)) in enumerate(corners.items())
        for right, up in [(0, 0), (1, 0), (1, 1), (0, 1)]
    ]
    outlines = pd.DataFrame(rows, columns=NO_OUTLINES.columns)
    return outlines.groupby("region")[["longitude", "latitude"]].first(), outlines


def compute_area(ring):
    x, y = ring.T
    return abs(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def test_north_is_up_and_areas_are_preserved_across_the_date_line():
    projection = project_map(*build_squares(west=(178.5, 0), across=(179.5, 0), north=(179.5, 59.5)))
    rings, anchors = dict(projection.rings), projection.anchors
    assert compute_area(rings["across"]) == pytest.approx(compute_area(rings["west"]), rel=1e-3)
    assert compute_area(rings["north"]) == pytest.approx(compute_area(rings["west"]) / 2, rel=1e-2)
    assert anchors["x"]["west"] < anchors["x"]["across"] and anchors["y"].idxmax() == "north"


def test_remote_region_is_inset_without_overlap():
    land = {f"{east} {north}": (east, north) for east in range(5) for north in range(5)}
    projection = project_map(*build_squares(**land, island=(-60, -20)))
    assert list(projection.anchors.query("inset").index) == ["island"]
    ((low, high),) = projection.frames
    inside = {region for region, ring in projection.rings if ((ring > low) & (ring < high)).all(axis=1).any()}
    assert inside == {"island"}


def test_the_whole_world_has_no_insets():
    longitude, latitude = np.random.default_rng(0).uniform([-180, -55], [180, 70], (150, 2)).T
    projection = project_map(pd.DataFrame({"longitude": longitude, "latitude": latitude}), NO_OUTLINES)
    assert not projection.frames and np.corrcoef(projection.anchors["x"], longitude)[0, 1] > 0.95


def test_regions_without_any_location_become_tiles():
    projection = project_map(pd.DataFrame(np.nan, list("abc"), ["longitude", "latitude"]), NO_OUTLINES)
    assert [region for region, _ in projection.rings] == list("abc")
    assert projection.anchors["x"].is_monotonic_increasing


def test_remote_states_are_inset_and_anchors_lie_within_their_states(mirror):
    features = json.loads((mirror / "census/gz_2010_us_040_00_20m.json").read_text())["features"]
    shapes = {feature["properties"]["NAME"]: feature["geometry"] for feature in features}
    rows = [
        (name, ring, *corner)
        for name, shape in shapes.items()
        for ring, polygon in enumerate(
            [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]
        )
        for corner in polygon[0]
    ]
    outlines = pd.DataFrame(rows, columns=NO_OUTLINES.columns)
    projection = project_map(outlines.groupby("region")[["longitude", "latitude"]].first(), outlines)
    assert set(projection.anchors.query("inset").index) == {"Alaska", "Hawaii", "Puerto Rico"}
    assert len(projection.frames) == 3
    positions = projection.anchors[["x", "y"]].apply(tuple, axis=1)
    assert {name for name, ring in projection.rings if Path(ring).contains_point(positions[name])} == set(
        shapes
    )
