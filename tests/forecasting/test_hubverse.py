"""Conversion to and from hubverse model output, checked with the hubverse's own reader."""

import json

import pandas as pd
import pytest
from hubdata import connect_hub

import epicurves as ec
from epicurves.forecasting.hubverse import from_hubverse, to_hubverse


def make_forecast(step=7):
    dates = pd.date_range(end="2024-01-06", periods=14, freq=f"{step}D")
    history = pd.DataFrame(
        {"region": ["06"] * 14 + ["NA"] * 14, "date": [*dates, *dates], "value": range(28)}
    )
    return ec.forecast(history, horizon=3, quantiles=[0.025, 0.5, 0.975])


def write_hub(directory, output):
    """Write the minimal files of a hub to `directory`."""
    ids = {
        "reference_date": ["2024-01-13"],
        "target": ["wk inc flu hosp"],
        "horizon": [0, 1, 2],
        "target_end_date": ["2024-01-13", "2024-01-20", "2024-01-27"],
        "location": ["06", "US"],
    }
    task = {
        "task_ids": {name: {"required": None, "optional": values} for name, values in ids.items()},
        "output_type": {
            "quantile": {"output_type_id": {"required": [0.025, 0.5, 0.975]}, "value": {"type": "double"}}
        },
    }
    files = {
        "hub-config/tasks.json": json.dumps(
            {"rounds": [{"round_id": "reference_date", "model_tasks": [task]}]}
        ),
        "hub-config/admin.json": json.dumps({"file_format": ["csv"]}),
        "hub-config/model-metadata-schema.json": "{}",
        "model-output/our-model/2024-01-13-our-model.csv": output.to_csv(index=False),
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_output_round_trips_through_hubdata(tmp_path):
    expected = make_forecast().replace("NA", "US")
    write_hub(tmp_path, to_hubverse(expected, "wk inc flu hosp"))
    table = connect_hub(tmp_path).to_table().to_pandas()
    assert sorted(table["horizon"].unique()) == [0, 1, 2]
    assert set(table["reference_date"].astype(str)) == {"2024-01-13"}
    restored = from_hubverse(table)
    assert set(restored["model"]) == {"our-model"}
    pd.testing.assert_frame_equal(restored[expected.columns], expected)


@pytest.mark.parametrize("step", [1, 7])
def test_several_rounds_round_trip(step):
    first, shift = make_forecast(step).assign(as_of=pd.Timestamp("2024-01-06")), pd.Timedelta(days=step)
    second = first.assign(as_of=first["as_of"] + shift, date=first["date"] + shift)
    rounds = pd.concat([first, second], ignore_index=True)
    restored = from_hubverse(to_hubverse(rounds, "cases").astype(str))
    pd.testing.assert_frame_equal(restored[rounds.columns], rounds)


def test_only_quantile_forecasts_of_the_target_are_read():
    output = to_hubverse(make_forecast(), "cases")
    ignored = [
        output.assign(output_type="pmf", output_type_id="increase"),
        output.assign(horizon=-1),
        output.assign(target="deaths"),
    ]
    pd.testing.assert_frame_equal(
        from_hubverse(pd.concat([*ignored, output]), "cases"), from_hubverse(output)
    )


@pytest.mark.parametrize(
    ("modify", "target", "message"),
    [
        (lambda table: table.drop(columns="horizon"), None, "no column horizon"),
        (lambda table: table.assign(location=6), None, "leading zeros"),
        (lambda table: table.assign(value="many"), None, "value holds 'many'"),
        (lambda table: table.assign(output_type="mean"), None, "no quantile forecasts"),
        (lambda table: pd.concat([table, table.assign(target="deaths")]), None, "one of: cases, deaths"),
        (lambda table: table, "case", "Did you mean 'cases'"),
    ],
)
def test_invalid_output_raises_a_specific_error(modify, target, message):
    with pytest.raises(ec.InputError, match=message):
        from_hubverse(modify(to_hubverse(make_forecast(), "cases")), target)
