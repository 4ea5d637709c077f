"""Totals, strata, line lists and region matching: no case is counted twice or lost."""

import json

import numpy as np
import pandas as pd
import pytest

from epicurves.core.errors import InputError
from epicurves.io.ambiguity import AmbiguousInputError
from epicurves.io.readers import read_covariates, read_panel
from epicurves.pipeline.default_study import format_default_study
from epicurves.pipeline.study import read_study

WEEKS = pd.date_range("2024-01-06", periods=40, freq="7D", name="date")
WAVE = 1.2 + np.sin(np.arange(40) / 5)


def simulate_wide(seed=0, **sizes):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.poisson(size * WAVE) for name, size in sizes.items()}, WEEKS)


def melt_regions(table, name="region"):
    return table.reset_index().melt("date", var_name=name, value_name="cases")


@pytest.mark.parametrize("is_cumulative", [False, True])
def test_totals_and_subtotals_are_separated(build_dataset, is_cumulative):
    table = simulate_wide(A=20, B=50, C=30, D=80, E=10, lost=8)
    table = table.assign(
        Hills=table["A"] + table["C"], Coast=table["B"] + table["D"], Utopia=table.sum(axis=1)
    )
    table = table.drop(columns="lost")
    dataset = build_dataset(counts=melt_regions(table.cumsum() if is_cumulative else table))
    assert dataset.regions["region"].tolist() == list("ABCDE") and dataset.metadata.total_region == "Utopia"
    assert dataset.total_regions["region"].tolist() == ["Coast", "Hills", "Utopia"]


@pytest.mark.parametrize("seed", range(5))
def test_region_as_large_as_the_rest_is_not_a_total(build_dataset, seed):
    assert (
        len(
            build_dataset(
                counts=melt_regions(simulate_wide(seed, A=500, B=1500, C=2000, Capital=4200))
            ).regions
        )
        == 4
    )


def simulate_age_strata(**extra):
    parts = {"0-17": simulate_wide(1, A=10, B=20), "18+": simulate_wide(2, A=40, B=90)}
    parts |= dict.fromkeys(extra, parts["0-17"] + parts["18+"])
    return pd.concat(melt_regions(table).assign(age=age) for age, table in parts.items())


def test_strata_are_summed_selected_or_made_regions(build_dataset):
    with pytest.raises(
        AmbiguousInputError, match=r"differ in age.*`duplicates: sum`.*`region: \[region, age\]`"
    ):
        build_dataset({"counts": {"file": "counts.csv", "stratum": []}}, counts=simulate_age_strata())
    populations = simulate_age_strata().assign(
        population=lambda rows: np.where(rows["age"] == "18+", 800, 200)
    )
    summed = build_dataset({"counts": {"file": "counts.csv", "duplicates": "sum"}}, counts=populations)
    assert summed.panel["cases"].sum() == simulate_age_strata()["cases"].sum()
    assert summed.regions["population"].tolist() == [1000, 1000]
    ages = build_dataset(
        {"counts": {"file": "counts.csv", "region": "age", "where": {"region": "A"}}},
        counts=simulate_age_strata(all=1),
    )
    assert ages.regions["region"].tolist() == ["0-17", "18+"] and ages.metadata.total_region == "all"


@pytest.mark.parametrize("total_label", ["All ages", "00+"])
def test_total_stratum_is_detected_by_label_or_value(build_dataset, total_label):
    assert (
        build_dataset(counts=simulate_age_strata(**{total_label: 1})).panel["cases"].sum()
        == simulate_age_strata()["cases"].sum()
    )


def test_rates_are_never_summed_over_strata(build_dataset):
    rates = simulate_age_strata().rename(columns={"cases": "rate"})
    with pytest.raises(AmbiguousInputError) as raised:
        build_dataset({"counts": {"file": "counts.csv", "stratum": []}}, counts=rates)
    assert "sum" not in str(raised.value)
    with pytest.raises(InputError, match="are not additive"):
        build_dataset({"counts": {"file": "counts.csv", "duplicates": "sum"}}, counts=rates)


def test_line_list_is_counted_with_zeros(build_dataset):
    cases = "case_id,name,onset,district,age\n1,Ann,2024-03-01,Hill,33\n2,Bo,2024-03-01,hill,8\n"
    cases += "3,Cy,2024-03-04,Vale,61\n4,Di,2024-03-02,Hill,40\n5,Ed,,Vale,25\n"
    dataset = build_dataset(counts=cases)
    assert dataset.panel.groupby("region")["cases"].agg(list).to_dict() == {
        "Hill": [2, 1, 0, 0],
        "Vale": [0, 0, 0, 1],
    }
    assert dataset.quality.query("problem == 'no date'")["region"].tolist() == ["Vale"]


def test_all_ambiguities_are_raised_together_and_written_to_the_study_file(build_dataset, tmp_path):
    rows = [
        f"A;{age};0{day}/03/2024;0{day + delay}/03/2024;1.{day}00"
        for age in ("young", "old")
        for day in (1, 2)
        for delay in (1, 2)
    ]
    counts = "\n".join(["region;cohort;onset;sent;new_cases", *rows])
    with pytest.raises(AmbiguousInputError) as raised:
        build_dataset(counts=counts, populations="region,men,women\nA,5,6\n")
    settings = [next(iter(ambiguity.answers[0])) for ambiguity in raised.value.ambiguities]
    assert settings == ["date", "date_order", "decimal", "vintage", "duplicates", "population"]
    text = format_default_study("counts.csv", AmbiguousInputError(*raised.value.ambiguities[:-1]))
    lines = text.splitlines()
    answered = [
        line.replace("#", "", "QUESTION" in previous_line)
        for previous_line, line in zip(["", *lines], lines, strict=False)
    ]
    (tmp_path / "study.yaml").write_text("\n".join(answered))
    dataset = build_dataset(
        read_study(tmp_path / "study.yaml").datasets["data"].model_dump(exclude_unset=True)
    )
    assert dataset.panel["cases"].tolist() == [2200, 2400] and dataset.metadata.vintage_count == 3


def create_square(west):
    return {
        "type": "Polygon",
        "coordinates": [[[west, 0], [west + 1, 0], [west + 1, 1], [west, 1], [west, 0]]],
    }


def test_regions_match_by_code_or_alias_but_not_by_unrelated_numbering(build_dataset, tmp_path):
    counts = melt_regions(simulate_wide(Alba=9, Brae=9, Cove=9))
    counts["region_code"] = counts["region"].map({"Alba": 1, "Brae": 2, "Cove": 3})
    features = [
        {"id": n, "properties": {"name": name}, "geometry": create_square(n)}
        for n, name in enumerate(["Cove", "Alba", "Bra"], 1)
    ]
    (tmp_path / "map.json").write_text(json.dumps({"features": features}))
    dataset = build_dataset(
        {"outlines": "map.json"},
        counts=counts,
        populations="kreis_id,label,pop\n02,x,2000\n01,y,1000\n03,z,3000\n",
    )
    assert dataset.regions["population"].tolist() == [1000, 2000, 3000]
    np.testing.assert_allclose(dataset.regions["longitude"], [2.5, np.nan, 1.5])
    dataset = build_dataset({"outlines": {"file": "map.json", "aliases": {"Bra": "Brae"}}}, counts=counts)
    np.testing.assert_allclose(dataset.regions["longitude"], [2.5, 3.5, 1.5])


def test_single_feature_with_a_geometry_collection_is_read(build_dataset, tmp_path):
    parts = [create_square(0), {"type": "Point", "coordinates": [0, 0]}, create_square(5)]
    feature = {"type": "Feature", "id": "A", "geometry": {"type": "GeometryCollection", "geometries": parts}}
    (tmp_path / "map.json").write_text(json.dumps(feature))
    assert (
        build_dataset({"outlines": "map.json"}, counts=melt_regions(simulate_wide(A=9)))
        .outlines["ring"]
        .nunique()
        == 2
    )


@pytest.mark.parametrize("absent", ["DEWP", "STATION", "TEMP"])
def test_gsod_is_detected_without_one_column_and_unreported_rain_is_nan(tmp_path, absent):
    days = {"STATION": 1, "DATE": WEEKS[:3], "TEMP": [50, 9999.9, 68], "DEWP": 41, "MAX": [59, 9999.9, 77]}
    days |= {"MIN": [41, 9999.9, 59], "PRCP": [1, 99.99, 0], "PRCP_ATTRIBUTES": ["G", " ", "I"]}
    pd.DataFrame(days).drop(columns=absent).to_csv(tmp_path / "gsod.csv", index=False)
    weather = read_covariates(tmp_path / "gsod.csv", columns=["temperature", "precipitation"])
    np.testing.assert_allclose(weather.iloc[:, 2:], [[10, 25.4], [np.nan, np.nan], [20, np.nan]])


def test_truncated_population_is_logged_and_masked(build_dataset):
    dataset = build_dataset(
        counts=melt_regions(simulate_wide(A=90, B=90, C=90)),
        populations="region,pop\nA,1200\nB,900000\nC,1500000\n",
    )
    assert dataset.quality[["region", "problem"]].to_numpy().tolist() == [["A", "population looks wrong"]]
    np.testing.assert_equal(dataset.regions["population"].to_numpy(), [np.nan, 900000, 1500000])


@pytest.mark.parametrize(
    ("sizes", "populations", "is_known"),
    [
        ((90, 90, 90), (20, 50, 800), [False] * 3),  # In thousands.
        ((30, 9000, 30000), (200, 60000, 200000), [True] * 3),  # Several cases per person.
    ],
)
def test_only_implausible_populations_are_masked(build_dataset, tmp_path, sizes, populations, is_known):
    counts = melt_regions(simulate_wide(**dict(zip("ABC", sizes, strict=True))))
    counts["population"] = counts["region"].map(dict(zip("ABC", populations, strict=True)))
    assert build_dataset(counts=counts).regions["population"].notna().tolist() == is_known
    panel = read_panel(tmp_path / "counts.csv")
    assert panel.groupby("region")["population"].first().notna().tolist() == is_known


def test_id_column_merges_two_names_of_one_region(build_dataset):
    counts = melt_regions(simulate_wide(A=90, B=40, C=60))
    counts["id"] = counts["region"].map({"A": 7, "B": 8, "C": 9})
    counts.loc[counts.index[counts["region"] == "A"][:9], "region"] = "Old A"
    assert build_dataset(counts=counts).regions["region"].tolist() == ["A", "B", "C"]


def test_numeric_stratum_codes_are_not_a_measure(build_dataset):
    young, old = melt_regions(simulate_wide(A=90, B=40)), melt_regions(simulate_wide(A=20, B=70))
    both = young.assign(cases=young["cases"] + old["cases"])
    counts = pd.concat([young.assign(cl_age90=9), old.assign(cl_age90=19), both.assign(cl_age90=0)])
    dataset = build_dataset(counts=counts)
    assert dataset.measures == ["cases"] and dataset.panel["cases"].sum() == both["cases"].sum()


YOUNG, OLD = melt_regions(simulate_wide(A=90, B=40)), melt_regions(simulate_wide(1, A=20, B=70))
ALL_AGES = YOUNG.assign(cases=YOUNG["cases"] + OLD["cases"])
DUPLICATED_TABLES = {
    "coded strata": [YOUNG.assign(sex_id=1), OLD.assign(sex_id=2), ALL_AGES.assign(sex_id=3)],
    "overlapping ages": [YOUNG.assign(age="0-17"), YOUNG.assign(age="0-4"), ALL_AGES.assign(age="any")],
    "two breakdowns": [
        YOUNG.assign(by="age", level="young"),
        OLD.assign(by="age", level="old"),
        OLD.assign(by="sex", level="f"),
        YOUNG.assign(by="sex", level="m"),
    ],
    "pasted twice": [ALL_AGES, ALL_AGES.tail(6)],
    "two units": [ALL_AGES.assign(unit="number"), YOUNG.assign(unit="rate per 100k")],
}


@pytest.mark.parametrize("name", DUPLICATED_TABLES)
def test_first_answer_for_duplicates_counts_nothing_twice(build_dataset, name):
    try:
        dataset = build_dataset(counts=pd.concat(DUPLICATED_TABLES[name]))
    except AmbiguousInputError as raised:
        (ambiguity,) = raised.ambiguities
        dataset = build_dataset({"counts": {"file": "counts.csv", **ambiguity.answers[0]}})
    assert dataset.panel["cases"].tolist() == ALL_AGES["cases"].tolist()


@pytest.mark.parametrize(
    ("secondary", "primary"),
    [("cases_male", "cases"), ("18+", "All ages"), ("0-17", "total"), ("expected_deaths", "deaths")],
)
def test_subgroup_or_reference_column_is_not_the_first_measure(build_dataset, secondary, primary):
    dataset = build_dataset(
        counts=YOUNG.rename(columns={"cases": secondary}).assign(**{primary: ALL_AGES["cases"]})
    )
    assert dataset.panel.iloc[:, 2].tolist() == ALL_AGES["cases"].tolist()


@pytest.mark.parametrize("code", [-1, -5, 9999])
def test_repeated_outlying_value_is_a_suspected_sentinel(build_dataset, code):
    with pytest.raises(AmbiguousInputError, match=f"{code} looks like a code"):
        build_dataset(counts=YOUNG.assign(cases=YOUNG["cases"].mask(YOUNG.index % 9 == 4, code)))
