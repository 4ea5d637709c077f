"""The transformation of counts: removal of spikes and batches, shrinkage, and square roots."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulated_curves import build_long_table
from epicurves.core.errors import InputError
from epicurves.curves.sample import validate_curves
from epicurves.curves.transformation import bin_curves, transform_curves

DAYS = np.arange(112)
DATES = pd.date_range("2024-01-01", periods=len(DAYS))
EXPECTED_COUNTS = 20 + 200 * np.exp(-0.5 * ((DAYS - 60) / 12) ** 2)


def draw_counts(expected=EXPECTED_COUNTS):
    return np.random.default_rng(0).poisson(expected, (8, len(DAYS))).astype(float)


def transform_counts(counts, population=1e5):
    populations = pd.DataFrame({"region": range(len(counts)), "population": population})
    return transform_curves(validate_curves(build_long_table(DATES.to_numpy(), counts)), populations)


def compute_weekly_rates(result):
    return bin_curves(result.sample, result.transform.nodes).reshape(-1, 16, 7).mean(axis=2) ** 2


def test_backlog_and_short_outbreak_are_removed_and_listed():
    counts = draw_counts()
    counts[2, 20] += 3000
    counts[5, 12:16] += 600
    result = transform_counts(counts)
    assert result.spikes["region"].tolist() == [2, 5]
    assert result.spikes["first"][0] == result.spikes["last"][0] == DATES[20]
    np.testing.assert_allclose(result.spikes["set_aside"], [3000, 2400], rtol=0.03)
    assert result.reported.values.max() == counts.max()
    np.testing.assert_allclose(
        compute_weekly_rates(result), compute_weekly_rates(transform_counts(draw_counts())), rtol=0.3
    )


@pytest.mark.parametrize(
    "expected",
    [np.exp(DAYS / 5 - 14), 1 + 500 * np.exp(-0.5 * ((DAYS - 50) / 2) ** 2), np.full(len(DAYS), 0.05)],
    ids=["growth at the end", "a sharp wave everywhere", "rare cases"],
)
def test_epidemic_curves_have_no_spikes(expected):
    assert transform_counts(draw_counts(expected)).spikes.empty


@pytest.mark.parametrize(("interval", "fill_value"), [(7, 0), (14, 0), (7, np.nan)])
def test_batched_reports_are_redistributed(interval, fill_value):
    counts = draw_counts()
    counts[0, 28:], sums = fill_value, counts[0, 28:].reshape(-1, interval).sum(axis=1)
    counts[0, 27 + interval :: interval] = sums
    result = transform_counts(counts)
    assert result.spikes.empty
    batched, daily = (
        compute_weekly_rates(curves)[0].reshape(-1, 2).sum(axis=1)
        for curves in (result, transform_counts(draw_counts()))
    )
    np.testing.assert_allclose(batched, daily, rtol=0.12)


def test_roots_of_small_counts_are_unbiased():
    counts = draw_counts(np.full(len(DAYS), 0.5))
    assert compute_weekly_rates(transform_counts(counts)).mean() == pytest.approx(counts.mean(), rel=0.1)
    assert np.sqrt(counts).mean() ** 2 < counts.mean() / 2


def test_shrinkage_decreases_with_population():
    counts = draw_counts()
    counts[:2] = 0
    rates = compute_weekly_rates(transform_counts(counts, np.r_[1, 1e8, [1e5] * 6]))
    assert rates[0].max() > 100 and rates[1].max() < 0.01


@pytest.mark.parametrize(
    ("populations", "options", "message"),
    [
        ({"region": range(7), "population": 9}, {}, "no row for 7"),
        ({"region": range(8), "population": [0] + [9] * 7}, {}, "no number above 0 for 0"),
        ({"region": range(8), "people": 9}, {}, "column called 'population'"),
        ({"region": range(8), "population": 9}, {"kind": "share"}, "not divided"),
        ({"region": range(8), "population": 9}, {"kind": "counts"}, "Did you mean 'count'"),
    ],
)
def test_invalid_populations_are_rejected(populations, options, message):
    with pytest.raises(InputError, match=message):
        transform_curves(validate_curves(draw_counts()), pd.DataFrame(populations), **options)
