"""Populations that change, and ratios of two measures, from the read stage's tables to each method."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from epicurves.core.bundle import ROOT
from epicurves.core.frequency import Frequency
from epicurves.core.measure_type import MeasureType
from epicurves.core.tasks import FitContext
from epicurves.curves.transformation import get_transform_arguments
from epicurves.data.dataset import Dataset, build_marks_table
from epicurves.data.diagnostics import ReadDiagnostics
from epicurves.data.metadata import DatasetMetadata, MeasureMetadata
from epicurves.data.selection import select_curves, standardize_counts
from epicurves.data.settings import DatasetSettings
from epicurves.data.vintages import VintageArchive
from epicurves.fuzzy.settings import RulesAnalysis, StreamAnalysis
from epicurves.fuzzy.study_variables import select_variables
from epicurves.surveillance.recent_growth import estimate_recent_growth
from epicurves.surveillance.settings import DescribeAnalysis
from scripts import describe
from scripts.scale import scale_dataset
from tests.forecasting.analyses import read_file

WEEKS = pd.date_range("2022-11-05", periods=20, freq="7D", unit="us")
DAYS = pd.date_range("2023-01-01", periods=28, unit="us")
# Each population doubles after this many weeks, and so does each count.
CHANGE_INDEX = 10
RATIO_MEASURES = {
    "positivity": MeasureMetadata(MeasureType.SHARE, ceiling=100, numerator="positive", denominator="tests"),
    "positive": MeasureMetadata(),
    "tests": MeasureMetadata(),
}


def scale_arrays(arrays, dates, population, populations=None, measures=None, **raw_settings):
    """Run the scale stage on `arrays` by measure, each of shape (2, date_count), of the regions A and B."""
    frequency = Frequency((dates[1] - dates[0]).days)
    counts = pd.DataFrame({"region": np.repeat(["A", "B"], len(dates)), "date": np.tile(dates, 2)})
    regions = pd.DataFrame({"region": ["A", "B"], "name": ["A", "B"], "population": population})
    tables = {
        "counts": counts.assign(**{name: np.ravel(array).astype(float) for name, array in arrays.items()}),
        "regions": regions,
        "total_regions": regions[:0],
        "marks": build_marks_table(),
        "covariates": counts.assign(temperature=np.arange(len(counts)) % 9.0),
        "outlines": pd.DataFrame(columns=["region", "ring", "longitude", "latitude"]),
        "quality": ReadDiagnostics().build_quality_table(),
        "summary": DatasetMetadata(frequency, frequency, measures or {}).to_table(),
    }
    tables |= {} if populations is None else {"populations": populations}
    return Dataset.from_tables(
        scale_dataset(tables, DatasetSettings.parse({"counts": "counts.csv", **raw_settings}))
    )


def create_settings(settings_class=DescribeAnalysis, method="describe", **raw_settings):
    return settings_class.parse({"method": method, "dataset": "d", **raw_settings})


def get_aggregate(dataset, **raw_settings):
    totals = describe.run_analysis(dataset, create_settings(**raw_settings), FitContext())["totals"]
    return totals.loc[totals["measure"] == totals["measure"].iloc[0], "value"].to_numpy()


@pytest.fixture(scope="module")
def doubled():
    """A rate of 200 per 100,000 in every week."""
    populations = pd.DataFrame(
        {"region": list("AABB"), "date": WEEKS[[0, CHANGE_INDEX] * 2], "population": [1e5, 2e5, 3e5, 6e5]}
    )
    cases = np.outer([200, 600], np.where(np.arange(len(WEEKS)) < CHANGE_INDEX, 1, 2))
    return scale_arrays({"cases": cases}, WEEKS, [1e5, 3e5], populations)


@pytest.fixture(scope="module")
def ratio_arrays():
    rng = np.random.default_rng(0)
    tests = rng.integers(10, 100, (2, len(DAYS))) * np.array([[1], [20]])
    positive = rng.binomial(tests, rng.uniform(0.05, 0.6, tests.shape))
    return {"positivity": 100 * positive / tests, "positive": positive, "tests": tests}


def test_panel_has_the_population_of_each_date(doubled):
    assert doubled.get_panel("cases").population[1].tolist() == [3e5] * 10 + [6e5] * 10


def test_stored_tables_without_populations_still_open(doubled):
    tables = {name: table for name, table in doubled.to_tables().items() if name != "populations"}
    assert Dataset.from_tables(tables).get_panel("cases").population.tolist() == [[1e5], [3e5]]


def test_curves_and_their_aggregate_use_the_population_of_each_date(doubled):
    curves = select_curves(doubled, create_settings())
    assert curves.table["value"].to_numpy() == pytest.approx(200)
    assert get_aggregate(doubled) == pytest.approx(200)
    counts, options = get_transform_arguments(curves, create_settings())
    populations = counts["region"].map(options["populations"].set_index("region")["population"])
    assert (counts["value"] / populations * options["per"]).to_numpy() == pytest.approx(200)


def test_cumulative_rate_is_the_sum_of_the_rates(doubled):
    assert get_aggregate(doubled, counts="cumulative", start="2022-11-12") == pytest.approx(
        200 * np.arange(2, 21)
    )


def test_lags_and_rules_see_no_change_in_a_constant_rate(doubled):
    assert standardize_counts(doubled, doubled.panel, "cases").tolist() == [300] * 20 + [900] * 20
    for settings, expected in [
        (create_settings(StreamAnalysis, "stream"), np.full(20, 200)),
        (create_settings(RulesAnalysis, "rules"), 200 * np.arange(1, 21)),
    ]:
        stream = select_variables(doubled, settings).streams[0]
        (outcome,) = [variable for variable in stream.variables if variable.is_outcome]
        assert outcome.values == pytest.approx(expected)


def test_summed_rate_excludes_the_population_of_a_missing_region(doubled):
    is_missing = (doubled.panel["region"] == "B") & doubled.panel["date"].isin(WEEKS[[0, 5, 15]])
    panel = doubled.panel.assign(cases=doubled.panel["cases"].mask(is_missing))
    assert get_aggregate(replace(doubled, panel=panel, reported=panel)) == pytest.approx(200)


def test_ratio_over_regions_is_a_ratio_of_sums(ratio_arrays):
    dataset = scale_arrays(ratio_arrays, DAYS, np.nan, measures=RATIO_MEASURES)
    assert dataset.get_panel("positivity").denominator.tolist() == ratio_arrays["tests"].tolist()
    expected = 100 * ratio_arrays["positive"].sum(axis=0) / ratio_arrays["tests"].sum(axis=0)
    assert get_aggregate(dataset) == pytest.approx(expected)


def test_ratio_over_days_is_a_ratio_of_sums_at_every_origin(ratio_arrays):
    dataset = scale_arrays(ratio_arrays, DAYS, np.nan, measures=RATIO_MEASURES, weekly=True)
    positive, tests = (ratio_arrays[name].reshape(2, 4, 7).sum(axis=2) for name in ("positive", "tests"))
    panel = dataset.get_panel("positivity")
    assert panel.values == pytest.approx(100 * positive / tests)
    assert panel.denominator.tolist() == tests.tolist()
    snapshot = VintageArchive.from_dataset(dataset, ["positivity"]).get_cleaned_panels(panel.dates[2])
    assert snapshot["positivity"].values == pytest.approx(panel.values[:, :3])


def test_growth_of_a_small_ratio_is_independent_of_its_denominator():
    rng, weeks = np.random.default_rng(0), np.arange(len(WEEKS))
    tests = np.round([[40_000], [90_000]] * np.exp(-0.1 * weeks)).astype(int)
    positive = rng.binomial(tests, 0.005 * np.exp(0.05 * weeks))
    arrays = {"positivity": 100 * positive / tests, "positive": positive, "tests": tests}
    dataset = scale_arrays(arrays, WEEKS, np.nan, measures=RATIO_MEASURES)
    growth = estimate_recent_growth(dataset, "positivity", pd.Index(["A", "B"]))
    assert ((growth["lower"] < 0.05) & (growth["upper"] > 0.05)).all()
    assert set(growth["trend"]) == {"rising"}


def test_a_file_with_populations_by_year_has_a_level_rate():
    rates = get_aggregate(read_file(ROOT / "tests/data/cases/population-by-year.csv"))
    assert rates.reshape(2, -1).mean(axis=1) == pytest.approx(198, rel=0.02)
