"""`VintageArchive` on a table whose revisions are known."""

import numpy as np
import pandas as pd
import pytest

from epicurves.core.validation import validate_table
from epicurves.data.vintages import VintageArchive

WEEKS = pd.date_range("2024-01-06", periods=4, freq="7D")
VINTAGES = WEEKS + pd.Timedelta(days=4)


def build_table(changes_only=False):
    """Week `t` is first published as 10 t + 1 in vintage `t`, and then revised once, by 1."""
    rows = [
        (region, WEEKS[week], VINTAGES[vintage], 10 * week + 1 + (vintage > week))
        for region in "ab"
        for vintage in range(len(VINTAGES))
        for week in range(vintage + 1)
    ]
    table = pd.DataFrame(rows, columns=["region", "date", "as_of", "value"])
    return table.drop_duplicates(["region", "date", "value"]) if changes_only else table


def build_archive(table):
    return VintageArchive.from_table(validate_table(table, "table", allow_vintages=True))


@pytest.mark.parametrize("changes_only", [False, True])
def test_snapshots_and_triangle_have_the_published_values(changes_only):
    archive = build_archive(build_table(changes_only))
    assert list(archive.origins) == list(WEEKS)
    assert archive.get_publication_date(WEEKS[1]) == VINTAGES[1]
    np.testing.assert_equal(archive.get_snapshot(VINTAGES[1]).values[1], [2, 11, np.nan, np.nan])
    triangle = archive.get_reporting_triangle(archive.get_snapshot())
    np.testing.assert_equal(triangle[[0, 1, -1], 1], [[1, 11, 21, 31], [2, 12, 22, np.nan], [2, 12, 22, 31]])


def test_selection_equals_an_archive_of_the_selected_rows():
    table = build_table()
    selected = build_archive(table).select(pd.Index(["b"]), WEEKS[1], WEEKS[2], VINTAGES[2])
    rows = table[(table["region"] == "b") & table["date"].isin(WEEKS[1:3]) & (table["as_of"] <= VINTAGES[2])]
    pd.testing.assert_frame_equal(selected.to_table(), build_archive(rows).to_table())
    np.testing.assert_equal(selected.get_snapshot().values, [[12, 21]])


def test_value_published_before_its_week_ends_is_deferred_to_the_next_vintage():
    table = build_table().query("region == 'a' and date == date.min()")
    early = pd.DataFrame({"region": "a", "date": WEEKS[1], "as_of": VINTAGES[[0]], "value": 5})
    deferred = build_archive(pd.concat([table, early])).defer_unfinished_periods().to_table()
    assert deferred.loc[deferred["date"] == WEEKS[1], "as_of"].tolist() == [VINTAGES[1]]


def test_without_vintages_each_value_is_published_on_its_date():
    archive = build_archive(build_table().query("as_of == as_of.max()").drop(columns="as_of"))
    assert list(archive.origins) == list(WEEKS)
    assert archive.get_snapshot(WEEKS[1]).values.tolist() == [[2, 12], [2, 12]]
    assert archive.get_reporting_triangle(archive.get_snapshot()) is None
