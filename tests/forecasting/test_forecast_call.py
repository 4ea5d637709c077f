"""What `ec.forecast` accepts, rejects and returns."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from tests.forecasting.histories import LEVELS, build_history, forecast_array, simulate_waves


def test_default_is_four_weeks_of_the_hub_quantiles():
    history = build_history(simulate_waves(regions=2, weeks=10))
    table = ec.forecast(history)
    assert list(table.columns) == ["region", "date", "quantile", "value"]
    assert len(table) == 2 * 4 * 23
    assert list((table["date"].unique() - history["date"].max()).days) == [7, 14, 21, 28]


def test_row_order_changes_only_the_region_order_and_the_input_is_not_modified():
    history = build_history(simulate_waves(regions=6, weeks=30)).assign(population=1000)
    shuffled = history.sample(frac=1, random_state=0).astype({"date": str})
    original = shuffled.copy()
    result = ec.forecast(shuffled)
    assert list(result["region"].unique()) == list(shuffled["region"].unique())
    result = result.sort_values("region", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(result, ec.forecast(history), check_exact=True)
    pd.testing.assert_frame_equal(shuffled, original)


def test_quantile_is_independent_of_other_levels_and_the_horizon():
    history = build_history(simulate_waves(regions=4, weeks=40), step=1)
    one_level, all_levels = ec.forecast(history, 2, [0.9]), ec.forecast(history, 20, total=True)
    merged = one_level.merge(all_levels, on=["region", "date", "quantile"])
    assert len(merged) == len(one_level)
    np.testing.assert_allclose(merged["value_x"], merged["value_y"])


def test_array_and_wide_frame_match_the_long_table_and_keep_their_order():
    values = simulate_waves(regions=3, weeks=30)
    expected = forecast_array(values).ravel()
    array = ec.forecast(values, quantiles=LEVELS)
    assert list(array["date"].unique()) == [30, 31, 32, 33]
    wide = pd.DataFrame(values, list("cab"), pd.date_range("2021-01-02", periods=30, freq="7D"))
    frame = ec.forecast(wide, quantiles=LEVELS)
    assert list(frame["region"].unique()) == list("cab")
    np.testing.assert_allclose([array["value"], frame["value"]], [expected, expected])
    np.testing.assert_allclose(
        ec.forecast(values, 4, LEVELS, step="day")["value"], forecast_array(values, 1).ravel()
    )


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (lambda table: table.drop(columns="value"), {}, "one column called 'value'"),
        (lambda table: table.iloc[:0], {}, "has 0 rows"),
        (lambda table: table.iloc[:1], {}, "at least two dates"),
        (lambda table: pd.concat([table, table.iloc[[1]]]), {}, "two rows for region 'r000' on 2021-01-09"),
        (lambda table: table.assign(value=np.inf), {}, "value for region 'r000' on 2021-01-02"),
        (lambda table: table.assign(value="<5"), {}, "'<5', not a finite number"),
        (lambda table: table.assign(date="soon"), {}, "'soon', not a date"),
        (lambda table: table.assign(date=range(8)), {}, "holds numbers"),
        (lambda table: table.assign(region=None), {}, "'region' is blank"),
        (lambda table: table.assign(population=0), {}, "population must be positive: see r000"),
        (
            lambda table: table[:4].assign(date=pd.date_range("2021", periods=4, freq="10D")),
            {},
            "daily, weekly or monthly",
        ),
        (lambda table: table.replace("r001", "total"), {"total": True}, "already called 'total'"),
        (lambda table: table, {"kind": "rate", "total": True}, "rates cannot be summed"),
        (lambda table: table, {"step": "day"}, "This one has dates"),
        (
            lambda table: table,
            {"indicators": build_history([[1, 2]]).assign(region="x")},
            "for the regions 'x'",
        ),
        (
            lambda table: table,
            {"indicators": build_history([[1, 2]]).assign(value="a")},
            "not a finite number",
        ),
        (lambda table: table, {"horizon": 0}, "horizon"),
        (lambda table: table, {"quantiles": [0.5, 1]}, "quantiles"),
    ],
)
def test_invalid_input_raises_a_specific_error(modify, options, message):
    with pytest.raises(ec.InputError, match=message):
        ec.forecast(modify(build_history([[1, 2, 3, 4], [5, 6, 7, 8]])), **options)


def test_plot_shows_the_median_for_any_requested_quantiles():
    counts = np.random.default_rng(0).poisson([[40], [90]], size=(2, 30))
    forecasts = ec.forecast(counts, horizon=3, quantiles=[0.5], total=True)
    for region, figure in ((0, forecasts.plot(region=0)), ("total", forecasts.plot())):
        reported, median = figure.axes[0].lines
        assert list(median.get_ydata()) == pytest.approx(
            list(forecasts.loc[forecasts["region"] == region, "value"])
        )
    assert list(reported.get_ydata()) == list(counts.sum(axis=0))


def test_unknown_keyword_is_rejected():
    with pytest.raises(TypeError, match="horizn"):
        ec.forecast(build_history([[1, 2, 3, 4]]), horizn=2)
