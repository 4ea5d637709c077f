"""Numbered periods of a year, and declines that recur in the same period of each year."""

import pytest

from epicurves.core.errors import InputError
from epicurves.data.settings import DatasetSettings
from scripts.read import read_dataset
from scripts.scale import scale_dataset


def format_periods(period_count):
    rows = [f"{year},{index + 1},{20 + index % 5}" for year in (2021, 2022) for index in range(period_count)]
    return "\n".join(["year,period,cases", *rows])


def test_twelve_periods_are_months(read_content):
    table = read_content(format_periods(12), cumulative=False)
    assert table["date"].dt.month.tolist() == [*range(1, 13)] * 2


def test_four_periods_are_not_months(read_content):
    with pytest.raises(InputError, match="holds dates"):
        read_content(format_periods(4), cumulative=False)


@pytest.mark.parametrize(("last_count", "is_expected"), [(514, False), (100, True)])
def test_christmas_decline_is_flagged_only_if_unusual(mirror, require, tmp_path, last_count, is_expected):
    source = mirror.parent / "field" / "real" / "surveillance" / "campyDE.csv"
    require(source.is_file(), "needs the real surveillance files in field/, beside EPICURVES_MIRROR")
    *lines, last_line = source.read_text().splitlines()
    path = tmp_path / source.name
    path.write_text("\n".join([*lines, last_line.replace(",514,", f",{last_count},")]))
    settings = DatasetSettings.parse({"counts": {"file": path.name}})
    tables = scale_dataset(read_dataset(settings, {path.name: path}, 0), settings)
    assert ("possibly incomplete" in tables["quality"].to_csv()) == is_expected
