"""Every public function accepts and rejects the same tables, because all use one validator."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from epicurves.core.frequency import Frequency
from epicurves.core.validation import validate_table

REGION_COUNT, WEEK_COUNT = 9, 60
ROW = 2 * WEEK_COUNT + 20


def drop_covariate(table):
    return table.drop(columns="rain")


# Each returns a table of numbers that depends on every row's date.
PUBLIC_FUNCTIONS = {
    "forecast": lambda table: ec.forecast(drop_covariate(table)),
    "backtest": lambda table: ec.backtest(drop_covariate(table), origins=2).forecasts,
    "fpca": lambda table: ec.fpca(drop_covariate(table), components=1, resamples=0).scores,
    "cluster": lambda table: ec.cluster(drop_covariate(table), clusters=2, starts=3).scores,
    "fcca": lambda table: ec.fcca(table, table.assign(value=table["rain"]), folds=3, permutations=0).scores,
    "lag_profile": lambda table: ec.lag_profile(table, "value", max_lag=2).effects,
    "stream_rules": lambda table: ec.stream_rules(table, "value", lags=0, permutations=0),
}


@pytest.fixture(scope="module")
def table():
    rng, row_count = np.random.default_rng(0), REGION_COUNT * WEEK_COUNT
    dates = pd.date_range("2023-01-07", periods=WEEK_COUNT, freq="7D", unit="us")
    return pd.DataFrame(
        {
            "region": np.repeat(list("ABCDEFGHI"), WEEK_COUNT),
            "date": np.tile(dates, REGION_COUNT),
            "value": rng.poisson(np.repeat(20 + 10 * np.arange(REGION_COUNT), WEEK_COUNT)).astype(float),
            "rain": rng.gamma(2, size=row_count),
        }
    )


def shift_date(table, days):
    return table.assign(date=table["date"].mask(table.index == ROW, table["date"] + pd.Timedelta(days=days)))


@pytest.mark.parametrize("function", PUBLIC_FUNCTIONS.values(), ids=PUBLIC_FUNCTIONS)
def test_a_weekly_date_moved_by_a_day_gives_the_same_result(table, function, caplog):
    pd.testing.assert_frame_equal(function(shift_date(table, 1)), function(table))
    assert "region 'C' on 2023-05-28" in caplog.text


@pytest.mark.parametrize("function", PUBLIC_FUNCTIONS.values(), ids=PUBLIC_FUNCTIONS)
def test_a_duplicate_row_is_named(table, function):
    with pytest.raises(ec.InputError, match="has two rows for region 'C' on 2023-06-03"):
        function(shift_date(table, 7))


def test_rows_are_sorted_and_keep_their_input_positions(table):
    shuffled = table.sample(frac=1, random_state=0)
    validated = validate_table(shuffled, "table")
    assert validated.frequency is Frequency.WEEK
    assert validated.input_regions.tolist() == shuffled["region"].unique().tolist()
    np.testing.assert_array_equal(validated.columns["value"], table["value"])
    np.testing.assert_array_equal(shuffled.index[validated.row_indices], table.index)


@pytest.mark.parametrize(
    ("alias", "message"), [("3D", "3 or more days"), ("14D", "2 or more weeks"), ("QS", "3 or more months")]
)
def test_other_spacings_are_rejected_unless_irregular_times_are_allowed(alias, message):
    table = pd.DataFrame(
        {"region": "A", "date": pd.date_range("2024-01-01", periods=6, freq=alias), "value": 1}
    )
    with pytest.raises(ec.InputError, match=message):
        validate_table(table, "table")
    assert validate_table(table, "table", allow_irregular=True).times.tolist() == table["date"].tolist()


def test_irregular_series_on_different_weekdays_keep_their_dates(table):
    staggered = table.assign(date=table["date"] + pd.to_timedelta(table.index // WEEK_COUNT % 3, "D"))
    np.testing.assert_array_equal(
        validate_table(staggered, "table", allow_irregular=True).times, staggered["date"]
    )
    assert len(validate_table(staggered, "table").to_panels()["value"].dates) == WEEK_COUNT


def test_two_reports_in_one_week_are_rejected(table):
    extra_row = table.loc[[ROW]].assign(date=lambda row: row["date"] + pd.Timedelta(days=3))
    with pytest.raises(ec.InputError, match="two rows in the week of region 'C' on 2023-05-27"):
        validate_table(pd.concat([table, extra_row]), "table")
