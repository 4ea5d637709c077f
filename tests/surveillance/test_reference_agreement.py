"""Agreement with R's EpiEstim, mem and surveillance, and known events in real files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from benchmarks.simulated_surveillance import to_long_table

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"


@pytest.fixture(scope="module")
def real_directory(mirror, require):
    directory = mirror.parent / "field" / "real" / "surveillance"
    require(directory.is_dir(), "needs the real surveillance files in field/, beside EPICURVES_MIRROR")
    return directory


def parse_iso_weeks(years, weeks):
    return pd.to_datetime(years.astype(str) + weeks.astype(str).str.zfill(2) + "7", format="%G%V%u")


def test_cori_equals_epiestim():
    directory, columns = REFERENCE_DIRECTORY / "rt", ["median", "lower", "upper"]
    interval = pd.read_csv(directory / "generation_interval.csv")["probability"]
    expected = pd.read_csv(directory / "epiestim.csv", parse_dates=["date"])
    result = ec.estimate_rt(pd.read_csv(directory / "counts.csv"), interval, method="cori").dropna()
    assert result["date"].tolist() == expected["date"].tolist()
    np.testing.assert_allclose(result[columns], expected[columns], rtol=0, atol=1e-6)


def test_thresholds_and_periods_equal_mem(reference):
    rates = pd.read_csv(reference / "mem" / "rates.csv")
    dates = parse_iso_weeks(rates["season"].str[:4].astype(int) + (rates["week"] < 30), rates["week"])
    table = pd.DataFrame({"region": "A", "date": dates, "rate": rates["rate"]})
    expected = pd.read_csv(reference / "mem" / "thresholds.csv", index_col="threshold")["value"]
    np.testing.assert_allclose(ec.estimate_thresholds(table)[expected.index].iloc[0], expected, 0, 1e-6)
    periods = ec.find_epidemic_periods(table)
    expected_periods = pd.read_csv(reference / "mem" / "epidemic_periods.csv")
    for column in ("start", "end"):
        assert (
            periods[column].dt.isocalendar()["week"].tolist() == expected_periods[f"{column}_week"].tolist()
        )


@pytest.mark.parametrize("name", ["farrington", "C1", "C2", "C3"])
def test_alarms_and_thresholds_equal_surveillance(name):
    directory = REFERENCE_DIRECTORY / "outbreaks"
    table = to_long_table(np.loadtxt(directory / "counts.csv", delimiter=",").T, 7)
    options = {"method": name} if name == "farrington" else {"method": "ears", "ears_variant": name}
    result = ec.detect_outbreaks(table, table["date"].iloc[-52], **options)
    expected = pd.read_csv(directory / "surveillance.csv")
    is_alarm, thresholds = expected[f"{name}.alarm"] == 1, expected[f"{name}.threshold"]
    assert is_alarm.sum() >= 5
    assert result["alarm"].tolist() == is_alarm.tolist()
    is_tested = thresholds.notna()
    np.testing.assert_allclose(result["threshold"][is_tested], thresholds[is_tested], rtol=1e-6)
    assert (result["p_value"] < 0.005)[is_tested].tolist() == is_alarm[is_tested].tolist()


def test_newport_outbreak_raises_an_alarm_in_november_2011(real_directory):
    table = pd.read_csv(real_directory / "salmNewport.csv").groupby("date", as_index=False)["cases"].sum()
    result = ec.detect_outbreaks(table, "2006-01-01")
    strongest = result.loc[result["p_value"].idxmin()]
    assert strongest["alarm"]
    assert f"{strongest['date']:%Y-%m}" == "2011-11"
    assert result["alarm"].mean() < 0.03


def test_leer_and_emden_have_the_most_measles_cases_in_alarms(real_directory):
    rows = pd.read_csv(real_directory / "measlesWeserEms.csv")
    dates = parse_iso_weeks(rows["year"], rows["week"])
    table = pd.DataFrame({"region": rows["district"], "date": dates, "cases": rows["cases"]})
    totals = ec.detect_outbreaks(table).query("alarm").groupby("region")["observed"].sum()
    assert {region.split()[-1] for region in totals.nlargest(2).index} == {"Leer", "Emden"}


def test_danish_deaths_are_in_excess_in_winter_1995(real_directory):
    table = pd.read_csv(real_directory / "momo.csv").groupby("date", as_index=False)["deaths"].sum()
    assert ec.estimate_excess(table, "1995-12-04", "1996-02-05")["lower"].item() > 0
