"""The nowcast and the indicators on simulated data: their gain if informative, and their cost if not."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from epicurves.forecasting.inputs import read_history
from epicurves.forecasting.scores import compute_wis
from epicurves.surveillance.nowcast import estimate_nowcast

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
REGION_COUNT, WEEK_COUNT = 10, 90
DATES = pd.date_range("2021-01-02", periods=WEEK_COUNT, freq="7D")


def simulate_means(seed):
    """Simulate means whose logarithms are AR(2) processes with correlated innovations."""
    rng = np.random.default_rng(seed)
    innovations = rng.normal(0, 0.06, (REGION_COUNT, WEEK_COUNT)) + rng.normal(0, 0.06, WEEK_COUNT)
    logs = np.zeros((REGION_COUNT, WEEK_COUNT))
    for week in range(2, WEEK_COUNT):
        logs[:, week] = 1.65 * logs[:, week - 1] - 0.7 * logs[:, week - 2] + innovations[:, week]
    return 500 * np.exp(logs)


def build_table(values, name="value", dates=DATES):
    keys = pd.MultiIndex.from_product(
        [range(len(values)), dates[: values.shape[1]]], names=["region", "date"]
    )
    return keys.to_frame(index=False).assign(**{name: values.ravel()})


def build_vintages(final, get_proportion, ends, dates=DATES):
    """Publish `get_proportion(date_indices, ages)` of the `final` values at each date index in `ends`."""
    tables = []
    for end in ends:
        date = np.arange(end + 1)
        reported = final[:, date] * get_proportion(date, end - date)
        tables.append(build_table(reported, dates=dates).assign(as_of=dates[end]))
    return pd.concat(tables, ignore_index=True)


def get_delayed_proportion(date, age):
    return 1 - 0.5 * 0.4**age * (age < 5)


def score_forecasts(final, origins, forecast):
    """Return the summed WIS and the 95% coverage of `forecast(origin)`."""
    quantiles = np.stack([forecast(end)["value"].to_numpy().reshape(REGION_COUNT, 4, -1) for end in origins])
    observed = np.stack([final[:, end + 1 : end + 5] for end in origins])
    is_covered = (quantiles[..., 0] <= observed) & (observed <= quantiles[..., -1])
    return compute_wis(quantiles, LEVELS, observed).sum(), is_covered.mean()


def score_with_and_without_vintages(final, get_proportion, origins):
    table = build_vintages(final, get_proportion, range(30, WEEK_COUNT))
    return (
        score_forecasts(
            final,
            origins,
            lambda end, select_rows=select_rows: ec.forecast(table[select_rows(DATES[end])], 4, LEVELS),
        )
        for select_rows in (table["as_of"].le, table["as_of"].eq)
    )


@pytest.mark.parametrize(
    ("frequency", "vintage_interval"), [("7D", 1), ("7D", 2), ("D", 1), ("D", 7), ("MS", 1)]
)
def test_nowcast_recovers_final_values_from_delayed_reports(frequency, vintage_interval):
    final, dates = simulate_means(0), pd.date_range("2021-01-01", periods=WEEK_COUNT, freq=frequency)
    table = build_vintages(final, get_delayed_proportion, range(33, WEEK_COUNT, vintage_interval), dates)
    np.testing.assert_allclose(estimate_nowcast(read_history(table)).values, final, rtol=0.04)


def test_vintages_of_changed_rows_alone_give_the_same_forecast():
    table = build_vintages(simulate_means(0), get_delayed_proportion, range(60, 70))
    changed = table.drop_duplicates(["region", "date", "value"])
    assert len(changed) < len(table) / 4
    pd.testing.assert_frame_equal(ec.forecast(changed), ec.forecast(table))


def test_nowcast_improves_the_score_and_coverage():
    (nowcasted, coverage), (naive, _) = score_with_and_without_vintages(
        simulate_means(1), get_delayed_proportion, range(40, 85, 5)
    )
    assert nowcasted < 0.7 * naive
    assert coverage >= 0.9


UNINFORMATIVE_REVISIONS = {
    "stopped": lambda date, age: np.where(date + age < 50, get_delayed_proportion(date, age), 1),
    "redefined once": lambda date, age: np.where(date + age < 53, 0.6, 1),
    "random": lambda date, age: np.exp(
        np.random.default_rng(len(date)).normal(0, 0.25, (REGION_COUNT, 1)) * (age == 0)
    ),
}


@pytest.mark.parametrize("name", UNINFORMATIVE_REVISIONS)
def test_uninformative_revisions_cost_under_one_percent(name):
    (nowcasted, _), (naive, _) = score_with_and_without_vintages(
        simulate_means(2), UNINFORMATIVE_REVISIONS[name], range(53, 85, 3)
    )
    assert nowcasted < 1.01 * naive


def test_random_revisions_widen_the_intervals():
    table = build_vintages(simulate_means(2), UNINFORMATIVE_REVISIONS["random"], range(40, 60))
    nowcasted, naive = (
        ec.forecast(rows, 1, [0.025, 0.975])["value"].to_numpy()
        for rows in (table, table[table["as_of"] == DATES[59]])
    )
    assert np.mean(nowcasted[1::2] / nowcasted[::2]) > 1.1 * np.mean(naive[1::2] / naive[::2])


def compute_wis_ratio(seed, indicator):
    """Divide the WIS with `indicator(means, rng)` by that without, for counts two weeks behind the means."""
    rng, means = np.random.default_rng(seed), simulate_means(seed)
    final = rng.poisson(np.roll(means, 2, axis=1) / 5).astype(float)
    scores = (
        score_forecasts(
            final,
            range(30, 85, 8),
            lambda end, t=table: ec.forecast(build_table(final[:, : end + 1]), 4, LEVELS, indicators=t),
        )
        for table in (build_table(indicator(means, rng), "x"), None)
    )
    return np.divide(*(wis for wis, _ in scores))


def test_leading_indicator_of_either_sign_improves_the_score():
    assert compute_wis_ratio(3, lambda means, rng: rng.poisson(means)) < 0.7
    assert compute_wis_ratio(3, lambda means, rng: 6 - np.log(means)) < 0.9


def test_indicator_lag_is_estimated_per_region():
    rng, means, delays = np.random.default_rng(0), simulate_means(3), np.resize([1, 4], REGION_COUNT)
    final = rng.poisson([np.roll(row, delay) for row, delay in zip(means, delays, strict=True)])
    errors = np.zeros(2)
    for end in range(50, 86, 12):
        for index, table in enumerate((build_table(rng.poisson(10 * means), "x"), None)):
            forecast = ec.forecast(build_table(final[:, :end]), 4, [0.5], indicators=table)
            ratios = forecast["value"].to_numpy().reshape(REGION_COUNT, 4) / final[:, end : end + 4]
            errors[index] += np.abs(np.log(ratios[delays == 4])).sum()
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize(
    "indicator",
    [
        lambda means, rng: rng.normal(size=means.shape),
        lambda means, rng: simulate_means(rng.integers(99, 999)),
    ],
)
def test_uninformative_indicator_costs_under_one_percent(indicator):
    assert np.mean([compute_wis_ratio(seed, indicator) for seed in range(4, 8)]) < 1.01


def test_indicator_values_from_later_dates_or_vintages_are_ignored():
    means = simulate_means(3)
    history = build_table(np.roll(means, 2, axis=1)[:, :60]).assign(as_of=DATES[59])
    known = build_table(means[:, :60], "x").assign(as_of=DATES[59])
    later = [
        build_table(means[::-1], "x").assign(as_of=DATES[60]),
        build_table(means, "x").assign(as_of=DATES[58]),
    ]
    expected = ec.forecast(history, indicators=known)
    pd.testing.assert_frame_equal(
        ec.forecast(history, indicators=pd.concat([known, *later])), expected, rtol=1e-9
    )
    assert not expected.equals(ec.forecast(history))


def test_daily_indicator_is_averaged_for_weekly_counts():
    means = simulate_means(3)
    history = build_table(np.roll(means, 2, axis=1))
    days = pd.date_range(end=DATES[-1], periods=7 * WEEK_COUNT)
    daily = ec.forecast(history, indicators=build_table(means.repeat(7, axis=1), "x", days))
    pd.testing.assert_frame_equal(daily, ec.forecast(history, indicators=build_table(means, "x")))
