"""The cluster analysis of a study: its tables, tests, findings and figures."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from epicurves.clustering.settings import ClusterAnalysis
from epicurves.core.errors import InputError
from epicurves.core.results import read_summary
from epicurves.core.tasks import FitContext, run_tasks_serially
from epicurves.curves.cluster_matching import find_matching_rank
from epicurves.data.dataset import Dataset
from epicurves.data.settings import DatasetSettings, Simulation
from epicurves.data.simulation import simulate
from epicurves.plots.methods.cluster import FIGURES
from epicurves.report.interface import build_findings_table
from epicurves.report.methods.cluster import TABLES, format_findings, format_region_sentences
from scripts import read, scale
from scripts.cluster import create_tasks, run_analysis

PUBLISHED = {
    "sizes": [6, 24, 2, 4, 14],
    "members": [
        ["New York", "New Jersey", "Illinois", "Florida", "Texas", "California"],
        ["Georgia", "North Carolina", "Massachusetts", "Pennsylvania", "Washington", "Colorado"],
        ["Utah", "Arkansas"],
        ["Oklahoma", "Kansas", "Nebraska", "Kentucky"],
        ["Vermont", "New Mexico", "Alaska", "Montana", "Wyoming"],
    ],
}


def load_dataset(raw_settings, mirror=None):
    settings = DatasetSettings.parse(raw_settings)
    paths = {file.key: mirror / file.key for file in settings.list_files()}
    return Dataset.from_tables(scale.scale_dataset(read.read_dataset(settings, paths, 0), settings))


def run_clustering(dataset, upstream=None, **settings):
    settings = ClusterAnalysis.parse({"method": "cluster", "dataset": "any", **settings})
    tables = run_analysis(dataset, settings, FitContext(upstream=upstream or {}))
    return {name: pd.read_parquet(BytesIO(table.to_parquet(index=False))) for name, table in tables.items()}


def get_findings(tables):
    return build_findings_table(format_findings(tables))


def render_exhibits(tables):
    """Render every figure and printed table, and return the names of those that apply."""
    figures = {name: draw(tables) for name, draw in FIGURES.items()}
    for figure in filter(None, figures.values()):
        figure.savefig(BytesIO(), format="png", dpi=30)
    printed = {name for name, format_table in TABLES.items() if format_table(tables) is not None}
    return {name for name, figure in figures.items() if figure}, printed


@pytest.fixture(scope="module")
def outbreak():
    return load_dataset({"simulate": {"seed": 1}})


@pytest.fixture(scope="module")
def tables(outbreak):
    return run_clustering(outbreak)


def test_planted_groups_and_their_geography_are_significant(tables):
    labels = tables["labels"].set_index("region")["cluster"]
    assert adjusted_rand_score(simulate(Simulation(seed=1)).groups[labels.index], labels) == 1
    significant = get_findings(tables).query("verdict == 'holds'")["sentence"].str.cat()
    assert "3 clusters" in significant and "Neighbouring" in significant and "density" not in significant
    assert render_exhibits(tables)[0] == {"map", "timing", "curves", "checks"}


def test_tests_table_has_the_planted_estimates_and_verdicts(tables):
    tests = tables["tests"].set_index(["name", "subject"])
    assert tests.loc[("multimodality", "timing"), "verdict"] == "holds"
    assert tests.loc[("multimodality", "timing"), "p_value"] == read_summary(tables)["gap_p_value"] < 0.01
    assert tests.loc[("stability", ""), "verdict"] == "holds"
    assert tests.loc[("stability", ""), "estimate"] > 0.95
    associations = tests.loc["association"]
    assert associations["verdict"].to_dict() == {"geography": "holds", "density": "does not hold"}
    assert associations.loc["geography", "estimate"] > 0.6 and associations.loc["density", "estimate"] < 0.2
    findings = format_findings(tables)
    assert all(finding.verdict == "describes" for finding in findings if finding.test is None)
    for finding in filter(lambda finding: finding.test, findings):
        assert finding.verdict == tests.loc[(finding.test.name, finding.test.subject), "verdict"]


def test_every_region_has_a_sentence_on_its_timing_and_group(tables):
    sentences = format_region_sentences(tables)
    assert list(sentences["region"]) == list(tables["regions"]["region"])
    assert sentences["sentence"].str.contains(r"median.* in group \d of 3").all()


def test_region_with_a_curve_of_another_group_has_moved(outbreak, tables):
    groups = simulate(Simulation(seed=1)).groups
    mover, donor = groups.index[groups == "early"][0], groups.index[groups == "late"][0]
    panel, population = outbreak.panel.copy(), outbreak.regions.set_index("region")["population"]
    copied = panel.loc[panel["region"] == donor, "cases"].to_numpy() * population[mover] / population[donor]
    panel.loc[panel["region"] == mover, "cases"] = copied
    later = run_clustering(
        replace(outbreak, panel=panel), {"before": tables}, compare_with="before", clusters=3
    )
    assert list(later["moves"].query("moved and firm")["region"]) == [mover]
    assert mover in get_findings(later).query("figure == 'moves'")["sentence"].item()
    assert all("moves" in names for names in render_exhibits(later))


def test_one_cluster_reports_no_groups(outbreak):
    tables = run_clustering(outbreak, clusters=1)
    assert (
        get_findings(tables)["verdict"][0] == "describes"
        and "group" not in get_findings(tables)["sentence"][0]
    )
    assert render_exhibits(tables)[0] == {"timing", "curves", "checks"}


@pytest.mark.parametrize("unknown", [[], ["longitude", "latitude", "density"]], ids=["dots", "tiles"])
def test_map_is_drawn_without_outlines(outbreak, unknown):
    regions = outbreak.regions.assign(**dict.fromkeys(unknown, np.nan))
    tables = run_clustering(
        replace(outbreak, outlines=outbreak.outlines.head(0), regions=regions), resamples=0
    )
    assert {text.get_text() for text in FIGURES["map"](tables).axes[0].texts} == set(regions["code"])
    assert tables["associations"].empty == bool(unknown)


def test_each_season_has_a_timing_map_and_short_curves_a_caution(outbreak):
    panel = outbreak.panel
    earlier = panel[panel["date"] >= "2024-03-15"].assign(
        date=lambda rows: rows["date"] - pd.Timedelta(days=365)
    )
    both = pd.concat([earlier, panel]).sort_values(["region", "date"])
    tables = run_clustering(replace(outbreak, panel=both), season_start=1, resamples=0, simulations=39)
    assert [axes.get_title("left") for axes in FIGURES["timing"](tables).axes[:3]] == [
        "On average",
        "2023",
        "2024",
    ]
    assert get_findings(tables)["sentence"].str.contains("36 of the curves rests partly").any()


def test_invalid_trait_or_comparison_is_named(outbreak):
    with pytest.raises(InputError, match="Did you mean 'density'"):
        run_clustering(outbreak, traits=["densty"])
    with pytest.raises(InputError, match="'shapes' is not a cluster analysis"):
        run_clustering(outbreak, {"shapes": {}}, compare_with="shapes", resamples=0)


def test_published_clusters_are_a_local_optimum_of_untransformed_counts(mirror, reference):
    others = ["District of Columbia", "Guam", "Northern Mariana Islands", "Puerto Rico", "Virgin Islands"]
    states = load_dataset(
        {"counts": {"source": "nyt/2020/us-states.csv"}, "exclude": others, "repair": False}, mirror
    )
    tables = run_clustering(
        states, counts="cumulative", per="none", start="2020-04-01", end="2020-08-15", bandwidth_mean=6.8,
        bandwidth_covariance=13.6, components=1, clusters=5, covariance="separate", shrinkage=0,
        variance_floor=1e-6, starts=2000, short_runs=1, resamples=0, relocate=False,
    )  # fmt: skip
    rank = find_matching_rank(tables["optimum_labels"], **PUBLISHED)
    assert rank > 1 and read_summary(tables)["elbow"] in (2, 3)
    actual = tables["optimum_labels"].query("rank == @rank")["cluster"]
    assert list(actual) == list(pd.read_csv(reference / "em/paper_partition.csv")["cluster"])
    assert f"rank {rank}" in FIGURES["map"](tables, published=PUBLISHED).axes[1].get_title("left")


def test_moves_use_the_later_numbering(outbreak, tables):
    renumbered = tables | {"labels": tables["labels"].assign(cluster=tables["labels"]["cluster"] % 3 + 1)}
    renumbered["labels"].loc[0, "cluster"] = original = tables["labels"]["cluster"][0]
    (mover,) = TABLES["moves"](
        run_clustering(outbreak, {"a": renumbered}, compare_with="a", resamples=0)
    ).itertuples()
    assert mover.joined == original and mover.left == str((original + 1) % 3 + 1)


def test_numeric_codes_do_not_label_a_map(tables):
    regions = tables["regions"].assign(code=tables["regions"].index.astype(str))
    assert {text.get_text() for text in FIGURES["map"](tables | {"regions": regions}).axes[0].texts} == set(
        regions["name"]
    )


def test_covariate_is_clustered_by_shape_and_has_no_timing(outbreak):
    tables = run_clustering(outbreak, measure="temperature", resamples=0)
    assert read_summary(tables)["by"] == "shape" and tables["timing"].empty
    assert "continuum" in get_findings(tables)["sentence"][0] and "timing" not in render_exhibits(tables)[0]


def test_trait_without_coordinates_is_at_most_a_caution(outbreak, tables):
    density = tables["labels"]["cluster"] + np.linspace(0, 0.5, 36)
    regions = outbreak.regions.assign(longitude=np.nan, latitude=np.nan, density=density)
    findings = get_findings(run_clustering(replace(outbreak, regions=regions), resamples=0))
    assert findings.query("sentence == 'The clusters differ in density.'")["verdict"].item() == "caution"


def test_create_tasks_matches_the_tasks_of_run_analysis(outbreak):
    settings, results = ClusterAnalysis(method="cluster", dataset="any", resamples=10), []

    def record_tasks(function, task_count):
        results.append(run_tasks_serially(function, task_count))
        return results[0]

    run_analysis(outbreak, settings, FitContext(run_tasks=record_tasks))
    pd.testing.assert_frame_equal(
        run_tasks_serially(*create_tasks(outbreak, settings, FitContext())), results[0]
    )
