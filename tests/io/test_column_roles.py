"""The roles of columns: measures, regions, strata, variables and vintages."""

import logging

import pandas as pd
import pytest

from epicurves.core.errors import InputError
from tests.io.samples import EXPECTED, SAMPLE_CSV, simulate_counts


@pytest.mark.parametrize("name", ["Total", "Ruritania"])
def test_total_region_is_excluded(read_content, caplog, name):
    parts = simulate_counts()
    total = parts.groupby("date", as_index=False)["cases"].sum().assign(region=name)
    content = pd.concat([parts, total]).to_csv(index=False)
    pd.testing.assert_frame_equal(read_content(content), parts)
    assert f"total of the regions (excluded; `totals: keep` keeps it): {name}" in caplog.text
    assert name in set(read_content(content, totals="keep")["region"])


def test_rates_cumulative_counts_and_covariates_are_not_measures(read_content):
    incident = simulate_counts()
    table = incident.assign(
        id=range(len(incident)),
        total_cases=incident.groupby("region")["cases"].cumsum(),
        cases_per_100k=incident["cases"] / 3,
        cases_7day_avg=incident["cases"] // 2,
        temperature=incident.index % 9,
        Population=300_000,
    )
    pd.testing.assert_frame_equal(
        read_content(table.to_csv(index=False)), incident.assign(population=300_000.0)
    )


def test_region_codes_that_resemble_column_names_are_regions(read_content):
    incident = simulate_counts(("ID", "MO", "NA", "NO"))
    wide = incident.pivot(index="date", columns="region", values="cases")
    for table in (wide, wide.T.rename_axis(None)):
        pd.testing.assert_frame_equal(read_content(table.to_csv()), incident)


def test_roles_of_unrecognized_columns_are_inferred_from_content(read_content):
    content = simulate_counts().to_csv(index=False).replace("region,date,cases", "Kreis,Meldetag,Fälle")
    pd.testing.assert_frame_equal(read_content(content), simulate_counts().rename(columns={"cases": "fälle"}))


def test_duplicate_rows_are_reported_or_merged_with_a_warning(read_content, caplog):
    duplicated = SAMPLE_CSV + "01,2020-03-12,10\n"
    with pytest.raises(InputError, match=r"two rows for 01 on 2020-03-12 \(lines 5 and 18\).*`duplicates`"):
        read_content(duplicated)
    with caplog.at_level(logging.WARNING):
        pd.testing.assert_frame_equal(
            read_content(duplicated, duplicates="sum"), EXPECTED.replace(30.0, 40.0)
        )
    assert "merged rows (the sum of 2 rows): 01" in caplog.text


def test_strata_can_be_selected_summed_or_made_regions(read_content):
    by_age = pd.concat(
        [EXPECTED.assign(group="young"), EXPECTED.assign(group="old", cases=2 * EXPECTED["cases"])]
    )
    content = by_age.to_csv(index=False)
    with pytest.raises(InputError, match="They differ in group"):
        read_content(content)
    pd.testing.assert_frame_equal(read_content(content, where={"group": "young"}), EXPECTED)
    assert read_content(content, duplicates="sum")["cases"].tolist() == (3 * EXPECTED["cases"]).tolist()
    assert set(read_content(content, region=["region", "group"])["region"]) == {
        "01, old",
        "01, young",
        "NA, old",
        "NA, young",
    }


def test_variable_column_is_pivoted_to_measures(read_content):
    incident = simulate_counts().assign(deaths=lambda table: table["cases"] // 20)
    pd.testing.assert_frame_equal(
        read_content(incident.melt(["region", "date"]).to_csv(index=False)), incident
    )


def test_vintages_are_not_duplicates(read_content):
    content = (
        "date,as_of,cum_cases\n2021-01-02,2021-01-06,5\n2021-01-02,2021-01-13,7\n2021-01-09,2021-01-13,11\n"
    )
    panel = read_content(content)
    assert panel["as_of"].dt.day.tolist() == [6, 13, 13]
    assert panel["cases"].tolist() == [5, 7, 4]
