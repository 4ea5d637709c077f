"""Strata, ratios and changing populations, against planted values."""

import numpy as np
import pandas as pd
import pytest

from epicurves.core.errors import InputError
from epicurves.data.metadata import DatasetMetadata
from epicurves.data.settings import DatasetSettings
from epicurves.io.ambiguity import AmbiguousInputError
from scripts.read import read_dataset

WEEKS = pd.date_range("2023-11-04", periods=16, freq="7D", unit="us")


def simulate_rows(**levels):
    """Return independent counts for every combination of two regions, the `levels` and `WEEKS`."""
    levels = {"region": ["A", "B"], **levels, "date": WEEKS}
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    return table.assign(cases=np.random.default_rng(0).poisson(40, len(table)))


@pytest.fixture
def read_tables(tmp_path):
    """Run the read stage on `counts` with the file's `settings`, and return its tables and metadata."""

    def save_and_read(counts, populations=None, other_counts=None, **settings):
        for name, table in {"counts": counts, "other": other_counts, "census": populations}.items():
            if table is not None:
                table.to_csv(tmp_path / f"{name}.csv", index=False)
        specs = [{"file": "counts.csv", **settings}, *(["other.csv"] if other_counts is not None else [])]
        census = None if populations is None else "census.csv"
        parsed = DatasetSettings.parse({"counts": specs, "populations": census})
        tables = read_dataset(parsed, {spec.key: tmp_path / spec.key for spec in parsed.list_files()}, 0)
        return tables, DatasetMetadata.from_table(tables["summary"])

    return save_and_read


def get_values(tables, stratum, measure="cases"):
    return tables["counts"].loc[tables["counts"]["stratum"] == stratum, measure].tolist()


def sum_rows(rows, measure="cases"):
    return rows.groupby(["region", "date"])[measure].sum()


@pytest.mark.parametrize("column", ["disease", "typ"])
def test_ages_are_summed_within_each_disease(read_tables, column):
    rows = simulate_rows(**{column: ["Measles", "Mumps"]}, age_group=["0-17", "18+"])
    tables, metadata = read_tables(rows)
    assert list(tables["counts"]) == ["region", "stratum", "date", "cases"]
    assert set(metadata.primary_strata) == {"Measles, all", "Mumps, all"}
    assert tables["counts"]["stratum"].nunique() == 6
    assert get_values(tables, "Mumps, all") == sum_rows(rows[rows[column] == "Mumps"]).tolist()


def test_duplicates_setting_does_not_sum_diseases(read_tables):
    rows = simulate_rows(disease=["Measles", "Mumps"], sex=["f", "m"])
    assert set(read_tables(rows, duplicates="sum")[0]["counts"]["stratum"]) == {"Measles", "Mumps"}
    tables, _ = read_tables(rows, duplicates="sum", stratum=[])
    assert tables["counts"]["cases"].tolist() == sum_rows(rows).tolist()


def test_where_and_region_settings_remove_the_strata(read_tables):
    rows = simulate_rows(disease=["Measles", "Mumps"])
    assert "stratum" not in read_tables(rows, where={"disease": "Mumps"})[0]["counts"]
    tables, _ = read_tables(rows, region="disease", where={"region": "A"})
    assert tables["regions"]["region"].tolist() == ["Measles", "Mumps"]


def test_margin_of_one_column_is_not_counted_twice(read_tables):
    rows = simulate_rows(age=["0-17", "18+"], sex=["f", "m"])
    margin = rows.groupby(["region", "age", "date"], as_index=False)["cases"].sum().assign(sex="both")
    tables, metadata = read_tables(pd.concat([rows, margin]))
    assert metadata.primary_strata == ("all",) and get_values(tables, "all") == sum_rows(rows).tolist()


def test_overlapping_ages_and_rates_have_no_sum(read_tables):
    rates = simulate_rows(age=["0-17", "18+"]).rename(columns={"cases": "rate"})
    for rows in (simulate_rows(age=["0-4", "0-17", "18+"]), rates):
        assert set(read_tables(rows)[1].primary_strata) == set(rows["age"])


def test_sum_of_vintages_includes_unrevised_strata(read_tables):
    rows = simulate_rows(sex=["f", "m"]).assign(as_of=WEEKS[-1])
    revised = rows[rows["sex"] == "f"].assign(as_of=WEEKS[-1] + pd.Timedelta(days=7))
    counts = read_tables(pd.concat([rows, revised.assign(cases=revised["cases"] + 5)]))[0]["counts"]
    latest = counts[(counts["stratum"] == "all") & (counts["as_of"] > WEEKS[-1])]
    assert latest["cases"].tolist() == (sum_rows(rows) + 5).tolist()


def test_suppressed_cell_bounds_the_sum(read_tables):
    rows = simulate_rows(sex=["f", "m"]).astype({"cases": object})
    rows.loc[0, "cases"], other_count = "<5", rows.loc[len(WEEKS), "cases"]
    marks = read_tables(rows)[0]["marks"].set_index("stratum")[["lowest", "highest"]]
    assert marks.T.to_dict("list") == {"f": [0, 4], "all": [other_count, other_count + 4]}


@pytest.mark.parametrize("header", ["region", "date"])
def test_wide_tables_have_strata(read_tables, header):
    rows = simulate_rows(disease=["Measles", "Mumps"]).astype({"date": "str"})
    index = ["disease", "date" if header == "region" else "region"]
    tables, _ = read_tables(rows.pivot(index=index, columns=header, values="cases").reset_index())
    assert tables["counts"].iloc[:, -1].tolist() == rows["cases"].tolist()
    assert tables["counts"]["stratum"].tolist() == rows["disease"].tolist()


def test_file_without_strata_joins_the_total(read_tables):
    deaths = simulate_rows().rename(columns={"cases": "deaths"})
    tables, _ = read_tables(simulate_rows(sex=["f", "m"]), other_counts=deaths)
    assert get_values(tables, "all", "deaths") == deaths["deaths"].tolist()


def test_read_panel_counts_no_case_twice(read_content):
    rows = simulate_rows(age=["0-17", "18+"])
    with_total = pd.concat([rows, sum_rows(rows).reset_index().assign(age="Total")]).to_csv(index=False)
    expected = rows.rename(columns={"age": "stratum"}).astype({"cases": float})
    pd.testing.assert_frame_equal(read_content(rows.to_csv(index=False)), expected)
    pd.testing.assert_frame_equal(read_content(with_total, stratum="age"), expected)
    assert read_content(with_total)["cases"].tolist() == sum_rows(rows).tolist()


@pytest.mark.parametrize("template", ["{measure}_{region}", "{region} {measure}"])
def test_compound_headers_are_split(read_content, template):
    rows = simulate_rows().replace({"A": "New York", "B": "Ohio"}).assign(deaths=lambda rows: rows.index % 3)
    wide = rows.pivot(index="date", columns="region")
    wide.columns = [template.format(measure=measure, region=region) for measure, region in wide]
    pd.testing.assert_frame_equal(read_content(wide.to_csv()), rows, check_dtype=False)


@pytest.mark.parametrize("is_declared", [False, True])
def test_ratio_of_summed_strata_is_a_ratio_of_sums(read_tables, is_declared):
    rows = simulate_rows(sex=["f", "m"])
    rows["tests"] = np.random.default_rng(1).poisson(np.where(rows["sex"] == "f", 100, 900))
    if is_declared:
        tables, metadata = read_tables(rows, ratios={"positivity": ["cases", "tests"]})
    else:
        tables, metadata = read_tables(rows.assign(positivity=(100 * rows["cases"] / rows["tests"]).round(1)))
    ratio = metadata.get_measure("positivity")
    assert (ratio.numerator, ratio.denominator, ratio.upper_bound) == ("cases", "tests", 100)
    expected = 100 * sum_rows(rows) / sum_rows(rows, "tests")
    np.testing.assert_allclose(get_values(tables, "all", "positivity"), expected)


def test_unrelated_percentage_is_no_ratio(read_tables):
    rows = simulate_rows().assign(
        tests=lambda rows: 400 + rows.index * 37 % 50, percent=lambda rows: 9 + rows.index / 9
    )
    assert list(read_tables(rows)[1].measures) == ["cases", "tests"]


def test_file_of_populations_by_year(read_tables):
    census = pd.DataFrame({"region": list("AAABBB"), "year": [2022, 2023, 2024] * 2})
    tables, _ = read_tables(simulate_rows(), census.assign(population=[500, 600, 700, 800, 900, 900]))
    assert tables["regions"]["population"].tolist() == [600, 900]
    changes = tables["populations"].astype({"date": "str"}).to_numpy().tolist()
    assert changes == [["A", "2023-01-01", 600], ["A", "2024-01-01", 700], ["B", "2023-01-01", 900]]


def test_population_of_a_region_is_not_that_of_an_age_group(read_tables):
    tables, _ = read_tables(simulate_rows(age=["0-17", "18+"]).assign(population=5000))
    populations = tables["regions"].dropna(subset="population")
    assert populations[["stratum", "population"]].to_numpy().tolist() == [["all", 5000]] * 2
    assert "populations" not in tables


@pytest.mark.parametrize("column", ["patient", "name", "contact", "location"])
def test_row_identifier_is_never_a_region(read_content, column):
    rows = simulate_rows().query("region == 'A'").drop(columns="region")
    rows[column] = [f"Person {letter}" for letter in "abcdefghijklmnop"]
    assert set(read_content(rows.to_csv(index=False), line_list=False)["region"]) == {"All"}
    with pytest.raises(InputError, match="identifies persons or single rows"):
        read_content(rows.to_csv(index=False), line_list=False, region=column)
    with pytest.raises(AmbiguousInputError) as raised:
        read_content(rows.assign(date=WEEKS[::2].repeat(2)).to_csv(index=False), line_list=False)
    assert "Person" not in str(raised.value)


def test_sample_size_beside_an_unknown_measurement_is_a_question(read_content):
    rows = simulate_rows().rename(columns={"cases": "n"}).assign(signal_strength=lambda rows: rows["n"] / 7)
    with pytest.raises(AmbiguousInputError, match=r"`measures: \[signal_strength\]`"):
        read_content(rows.to_csv(index=False))


def test_measures_setting_keeps_the_covariates(read_tables):
    rows = simulate_rows().assign(hum=lambda rows: rows.index / 7, deaths=lambda rows: rows.index % 3)
    assert list(read_tables(rows, measures="cases")[0]["covariates"]) == ["region", "date", "hum"]


def test_cumulative_counts_at_irregular_dates(read_content):
    dates = pd.Timestamp("2024-01-03") + pd.to_timedelta([0, 15, 33, 47, 80], "D")
    content = pd.DataFrame({"date": dates, "cumulative_cases": [2, 9, 20, 26, 31]}).to_csv(index=False)
    assert read_content(content, first_report="keep").dropna()["cases"].tolist() == [2, 7, 11, 6, 5]


def test_sparse_dates_do_not_allocate_a_panel(read_content):
    dates = np.concatenate([pd.date_range(f"{year}-01-01", periods=5) for year in (1900, 1960, 2020)])
    rows = pd.MultiIndex.from_product(
        [[f"R{index}" for index in range(200)], dates], names=["region", "date"]
    )
    with pytest.raises(InputError, match=r"longest gap is from|far from|days from"):
        read_content(rows.to_frame().assign(new_cases=np.arange(len(rows)) % 3).to_csv(index=False))


def test_stratum_setting_overrides_a_region_name_but_not_a_date(read_content):
    content = simulate_rows(site=["nose", "throat"]).to_csv(index=False)
    table = read_content(content, stratum="site")
    assert set(table["region"]) == {"A", "B"} and set(table["stratum"]) == {"nose", "throat"}
    with pytest.raises(InputError, match="holds dates or counts"):
        read_content(content, stratum="date")
