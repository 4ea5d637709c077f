"""The tables of counts that health agencies publish, and simulated files with the same faults."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from epicurves.core.measure_type import MeasureType
from epicurves.data.metadata import DatasetMetadata
from epicurves.data.settings import DatasetSettings
from epicurves.io.ambiguity import AmbiguousInputError
from epicurves.io.readers import read_panel
from scripts.read import read_dataset

CASES = Path(__file__).parents[1] / "data" / "cases"


@pytest.fixture(scope="module")
def directory(mirror, require):
    path = mirror.parent / "field" / "real" / "surveillance"
    require(path.is_dir(), "needs the real surveillance files in field/, beside EPICURVES_MIRROR")
    return path


def read_tables(path, **settings):
    parsed = DatasetSettings.parse({"counts": {"file": path.name, **settings}})
    tables = read_dataset(parsed, {path.name: path}, 0)
    return tables, DatasetMetadata.from_table(tables["summary"])


def get_answers(path):
    """Return the answers to the only question about the file at `path`."""
    with pytest.raises(AmbiguousInputError) as raised:
        read_panel(path)
    (ambiguity,) = raised.value.ambiguities
    return ambiguity.answers


def test_measles_in_weser_ems(directory):
    path = directory / "measlesWeserEms.csv"
    assert {"weeks": "iso"} in get_answers(path)
    table = read_panel(path, weeks="iso")
    totals = table.groupby("region")["cases"].sum()
    assert (len(totals), totals.sum(), totals["LK Leer"], totals["SK Emden"]) == (17, 1283, 578, 292)
    assert table["population"].notna().all()


def test_influenza_in_southern_germany(directory):
    path = directory / "fluBYBW.csv"
    assert {"weeks": "iso"} in get_answers(path)
    table = read_panel(path, weeks="iso")
    totals = table.groupby("date")["cases"].sum(min_count=1)
    assert (table["region"].nunique(), totals.sum(), totals.max(), totals.isna().sum()) == (
        140,
        21921,
        1158,
        1,
    )


def test_weeks_dated_by_monday_end_on_sunday(directory):
    tables, _ = read_tables(directory / "salmNewport.csv")
    totals = tables["counts"].groupby("date")["cases"].sum()
    assert len(tables["regions"]) == 16 and totals["2011-11-06":"2011-11-27"].tolist() == [9, 41, 45, 17]
    assert set(totals.index.day_name()) == {"Sunday"}


def test_mortality_by_age_has_annual_populations(directory):
    tables, metadata = read_tables(directory / "momo.csv")
    assert metadata.primary_strata == ("all",) and tables["counts"]["stratum"].nunique() == 9
    assert tables["counts"].query("stratum == 'all'").set_index("date")["deaths"]["1995-12-31"] == 1910
    expected = pd.read_csv(directory / "momo.csv").groupby("date")["population"].sum().unique()
    assert tables["populations"].query("stratum == 'all'")["population"].tolist() == expected.tolist()


def test_outbreak_flag_is_no_region(directory):
    tables, metadata = read_tables(directory / "campyDE.csv")
    assert tables["regions"]["region"].tolist() == ["All"] and list(metadata.measures) == ["case"]
    assert "hum" in tables["covariates"] and tables["counts"]["case"].iloc[-1] == 514


def test_national_total_shows_that_absent_rows_are_zero(directory):
    table = read_panel(directory / "IfSG_Influenzafaelle.tsv")
    totals = table.groupby("date")["fallzahl"].sum()
    assert (table["region"].nunique(), totals.sum(), totals.max()) == (16, 1_368_191, 57_482)
    assert f"{totals.idxmax():%G-W%V}" == "2022-W50" and table["fallzahl"].notna().all()


def test_ilinet_is_a_ratio_in_mmwr_weeks(directory):
    tables, metadata = read_tables(directory / "ILINet.csv")
    name, ratio = next(iter(metadata.measures.items()))
    assert (ratio.numerator, ratio.denominator, ratio.upper_bound) == ("ilitotal", "total_patients", 100)
    assert len(tables["regions"]) == 55 and tables["marks"].empty
    assert tables["counts"]["date"].iloc[0] == pd.Timestamp("2010-10-09")
    assert tables["counts"][name].iloc[0] == pytest.approx(2.13477, abs=1e-5)


def test_viral_load_is_read_for_each_virus(directory):
    tables, metadata = read_tables(directory / "amelag_aggregierte_kurve.tsv")
    assert list(metadata.measures) == ["viruslast"]
    assert len(metadata.primary_strata) == tables["counts"]["stratum"].nunique() == 8
    loads = tables["counts"].query("stratum == 'SARS-CoV-2'").set_index("date")["viruslast"]
    assert round(loads["2026-07-15"]) == 1858


def test_ebola_totals_by_country(directory):
    table = read_panel(directory / "country_timeseries.csv", first_report="keep")
    totals = table.groupby("region")[["cases", "deaths"]].sum()
    assert len(totals) == 8
    expected = [[10030, 2977], [8166, 3496], [2776, 1786]]
    assert totals.loc[["Sierra Leone", "Liberia", "Guinea"]].to_numpy().tolist() == expected


def test_publication_date_is_a_question():
    assert get_answers(CASES / "publication-date.csv")[0] == {"date": "specimen_day"}


def test_rising_prevalence_is_a_question():
    table = read_panel(path := CASES / "rising-prevalence.csv", **get_answers(path)[0])
    assert table.query("region == 'Alder'")["value"].iloc[-1] == 1306


def test_rate_follows_the_population():
    table = read_panel(CASES / "population-by-year.csv")
    rates = (1e5 * table["cases"] / table["population"]).groupby(table["date"].dt.year).mean()
    np.testing.assert_allclose(rates, 198, rtol=0.02)


def test_diseases_have_no_total():
    tables, metadata = read_tables(CASES / "diseases.csv")
    assert len(metadata.primary_strata) == tables["counts"]["stratum"].nunique() == 4
    assert metadata.stratum_name == "disease" and len(tables["regions"]) == 1


def test_regions_that_share_a_code_are_not_merged():
    assert set(read_panel(CASES / "shared-code.csv")["region"]) == {"Alder", "Birch", "Cedar", "Elm"}


def test_subtotals_of_a_short_series_are_separated():
    tables, _ = read_tables(CASES / "short-subtotals.csv")
    assert tables["total_regions"]["region"].tolist() == ["North", "South"]


def test_constant_counts_are_not_differenced():
    tables, metadata = read_tables(CASES / "constant.csv")
    measure = metadata.get_measure("cases")
    assert measure.measure_type is MeasureType.COUNT and not measure.is_cumulative
    assert set(tables["counts"]["cases"]) == {5}
