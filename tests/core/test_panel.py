"""Pivoting, slicing and stacking of panels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from epicurves.core.arrays import forward_fill, shift_values
from epicurves.core.frequency import Frequency
from epicurves.core.measure_type import MeasureType
from epicurves.core.panel import Panel, stack_panels, trim_panels
from epicurves.data.long_table import pivot_table
from epicurves.data.metadata import DatasetMetadata, MeasureMetadata
from epicurves.data.settings import RepairPolicies

DATES = pd.date_range("2024-01-06", periods=4, freq="7D", unit="us")
VALUES = np.array([[1, 2, 3, 4], [np.nan, 5, 6, np.nan], [np.nan] * 4])


@pytest.fixture
def panel():
    return Panel(
        VALUES,
        pd.Index(["North", "North", "South"]),
        DATES,
        Frequency.WEEK,
        strata=pd.Index(["measles", "mumps", "measles"]),
        population=np.arange(12.0).reshape(3, 4),
        denominator=10 * VALUES,
        reporting_triangle=np.stack([VALUES - 1, VALUES]),
    )


def test_take_selects_the_same_cells_of_every_array(panel):
    subset = panel.take(np.array([1]), slice(1, 3))
    assert (subset.regions.tolist(), subset.strata.tolist()) == (["North"], ["mumps"])
    assert subset.dates.equals(DATES[1:3])
    assert subset.population.tolist() == [[5, 6]] and subset.latest_population.tolist() == [6]
    assert subset.denominator.tolist() == [[50, 60]]
    assert subset.reporting_triangle.tolist() == [[[4, 5]], [[5, 6]]]


def test_a_constant_population_applies_to_any_period(panel):
    subset = replace(panel, population=np.array([[7.0], [8], [9]])).take(columns=slice(2, 4))
    assert subset.latest_population.tolist() == [7, 8, 9]


def test_each_series_has_its_last_reported_date(panel):
    assert panel.last_reported_dates.tolist() == [DATES[3], DATES[2], pd.NaT]


def test_trim_drops_empty_series_and_dates(panel):
    trimmed = panel.take(np.array([1, 2])).trim()
    assert trimmed.values.tolist() == [[5, 6]] and trimmed.dates.equals(DATES[1:3])
    assert trim_panels({"cases": panel}, end=DATES[0])["cases"].values.tolist() == [[1]]


def test_a_stratified_panel_stacks_to_one_row_per_series_and_date(panel):
    table = panel.to_table()
    assert list(table.columns) == ["region", "stratum", "date", "value"]
    assert table.query("region == 'North' and stratum == 'mumps'")["value"].sum() == 11


@pytest.mark.parametrize(("frequency", "alias"), list(zip(Frequency, ["D", "7D", "MS"], strict=True)))
def test_stacking_inverts_pivoting_and_fills_interior_gaps(frequency, alias):
    dates = pd.date_range("2023-12-01", periods=5, freq=alias, unit="us")
    table = pd.DataFrame({"region": list("aaabb"), "date": dates[[0, 1, 3, 3, 4]], "cases": np.arange(5.0)})
    stacked = stack_panels(pivot_table(table, frequency))
    assert stacked["date"].tolist() == dates[[0, 1, 2, 3, 3, 4]].tolist()
    pd.testing.assert_frame_equal(stacked.dropna(ignore_index=True), table)


@pytest.mark.parametrize("periods", [-9, -2, 0, 1, 9])
def test_shifting_and_filling_agree_with_pandas(periods):
    frame = pd.DataFrame(VALUES)
    np.testing.assert_array_equal(shift_values(VALUES, periods), frame.shift(periods, axis=1))
    np.testing.assert_array_equal(forward_fill(VALUES), frame.ffill(axis=1))


def test_metadata_survives_its_stored_form():
    metadata = DatasetMetadata(
        Frequency.WEEK,
        Frequency.DAY,
        {
            "cases": MeasureMetadata(is_cumulative=True, hub_target="wk inc", suppressed_count=3),
            "positivity": MeasureMetadata(MeasureType.SHARE, ceiling=100, explanation="a share: its name"),
        },
        credit="The Office",
        publication_date=pd.Timestamp("2024-02-01"),
        incomplete_count=0,
        repair_policies=RepairPolicies.parse(True),
        remarks={"read_counts": "A long table"},
    )
    restored = DatasetMetadata.from_table(metadata.to_table(regions=2))
    assert replace(restored, repair_policies=metadata.repair_policies) == metadata
    assert dict(restored.repair_policies) == dict(metadata.repair_policies)
    assert restored.get_measure("positivity").upper_bound == 100
