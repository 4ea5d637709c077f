"""The defaults do not alter clean counts, and `repair: true` alters few of them."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.data import simulate_clean_series
from epicurves.core.frequency import Frequency
from epicurves.data.anomalies import find_spikes
from epicurves.data.repair import repair_counts
from epicurves.data.settings import RepairPolicies

WEEKS = np.arange(40)
CLEAN_SERIES = {
    "doubling daily at the end": (np.r_[np.full(70, 5), 5 * 2 ** np.arange(1, 8)], 1),
    "eightfold weekly at the end": (np.r_[np.full(30, 20), 160, 1280, 10240], 7),
    "a new outbreak in the last week": (np.r_[np.zeros(30), 2, 60], 7),
    "a new outbreak on the last day": (np.r_[np.zeros(30), 1, 3, 20], 1),
    "a sharp weekly peak": (10 + 1000 * np.exp(-2 * (WEEKS - 20) ** 2), 7),
    "a point source": (np.r_[np.zeros(20), 10, 80, 30, 8, 2, np.zeros(20)], 1),
    "a strong weekday pattern": (200 * np.tile([1.6, 1.2, 1.1, 1, 1, 0.5, 0.3], 12), 1),
    "clinics closed at weekends": (200 * np.tile([1, 1, 1, 1, 1, 0, 0], 12), 1),
    "small counts": (np.full(200, 0.5), 1),
    "an end at zero": (np.r_[np.full(30, 10), 8, 6, 4, 3, 2, np.zeros(10)], 1),
}


def repair_all(values, step_days, cumulative=False):
    return repair_counts(values, Frequency(step_days), RepairPolicies.parse(True), is_cumulative=cumulative)


def draw_counts(means):
    return np.random.default_rng(0).poisson(means, (200, len(means))).astype(float)


@pytest.mark.parametrize(("means", "step_days"), CLEAN_SERIES.values(), ids=CLEAN_SERIES)
def test_clean_counts_are_rarely_changed(means, step_days):
    values = draw_counts(means)
    is_changed = (repair_all(values, step_days).values != values).any(axis=1)
    assert is_changed.mean() <= 0.05


def test_a_real_outbreak_is_still_listed_as_a_possible_backlog():
    result = repair_all(np.r_[np.zeros(30), 2, 60][None], 7)
    assert find_spikes(
        result.fully_repaired, Frequency.WEEK, result.unit, result.is_gap, include_possible=True
    ).columns.tolist() == [31]


def test_weekend_cases_reported_on_monday_are_redistributed():
    values = draw_counts(200 * np.tile([1, 1, 1, 1, 0, 0, 3], 12))
    np.testing.assert_allclose(repair_all(values, 1).values, 200, rtol=0.4)


def test_the_first_cumulative_count_of_a_steep_decline_is_not_a_backlog():
    values = draw_counts(1000 * 0.5 ** (np.arange(30) / 2))
    np.testing.assert_array_equal(repair_all(values, 1, cumulative=True).values[:, 0], values[:, 0])


@pytest.mark.parametrize("is_cumulative", [False, True])
@pytest.mark.parametrize("step", ["D", "7D"])
def test_by_default_none_of_a_thousand_simulate_clean_series_is_altered(build_dataset, step, is_cumulative):
    counts = simulate_clean_series(np.random.default_rng(7), 1000, 84)
    wide = pd.DataFrame(
        counts.cumsum(axis=1) if is_cumulative else counts,
        columns=pd.date_range("2024-01-06", periods=84, freq=step),
    )
    dataset = build_dataset(counts=wide.rename(index="R{:03d}".format).reset_index(names="region"))
    np.testing.assert_array_equal(dataset.panel.iloc[:, 2], counts.ravel())
    assert dataset.repairs.empty


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        ([0, 50, 70, 64, 90], [0, 50, 14, 0, 26]),
        ([10, 20, 30, 40, 25, 35], [6, 7, 6, 6, 0, 10]),
        ([10, 20, 3000, 40, 50], [10, 10, 20, 0, 10]),
        ([100, 200, 300, 41, 500], [100, 100, 100, 0, 200]),
        ([100, 200, 300, 4, 9], [100, 100, 100, np.nan, 5]),
    ],
)
def test_by_default_a_downward_revision_removes_exactly_its_size(build_dataset, totals, expected):
    counts = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=len(totals)), "cases": totals})
    dataset = build_dataset({"counts": {"file": "counts.csv", "cumulative": True}}, counts=counts)
    np.testing.assert_array_equal(dataset.panel["cases"], expected)
    assert dataset.repairs["problem"].tolist() == ["falling total"]


@pytest.mark.parametrize("is_cumulative", [False, True])
def test_weeks_are_complete_although_weekends_have_no_row(build_dataset, is_cumulative):
    counts = pd.DataFrame({"date": pd.bdate_range("2024-01-01", periods=40), "cases": np.arange(40) % 7 + 20})
    weeks = counts.groupby(counts.index // 5)["cases"].sum().iloc[1:-1]
    settings = {"counts": {"file": "counts.csv", "cumulative": is_cumulative}, "weekly": True}
    dataset = build_dataset(
        settings, counts=counts.assign(cases=counts["cases"].cumsum()) if is_cumulative else counts
    )
    assert dataset.panel["cases"].tolist() == weeks.tolist()
