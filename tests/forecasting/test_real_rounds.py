"""The default forecaster against the hubs' baseline and ARIMA, on real data."""

import numpy as np
import pandas as pd
import pytest

import epicurves as ec
from benchmarks.hubs import read_hub_task, score_models


@pytest.mark.parametrize(
    ("task", "ensemble_relative_wis", "max_relative_wis"),
    [
        ("covid-admissions", 0.754, 0.70),
        ("flu-2023", 0.732, 0.59),
        ("us-rsv", 0.843, 0.67),
        ("germany-sari", 0.547, 0.54),
    ],
)
def test_relative_wis_and_coverage_on_hub_rounds(hubs, task, ensemble_relative_wis, max_relative_wis):
    scores, _ = score_models(read_hub_task(hubs / task))
    means = pd.concat(scores, axis=1)[["epicurves", "baseline", "ensemble"]].dropna().astype(float).mean()
    assert means["ensemble", "wis"] / means["baseline", "wis"] == pytest.approx(
        ensemble_relative_wis, abs=0.001
    )
    assert means["epicurves", "wis"] / means["baseline", "wis"] <= max_relative_wis
    assert 0.90 <= means["epicurves", "coverage_95"] <= 0.98


def test_cumulative_national_forecast_beats_arima(mirror, reference):
    totals = pd.read_csv(mirror / "nyt/2020/us.csv", index_col="date", parse_dates=True)["cases"]
    path = reference / "fts/daily_origins_rmse.csv"
    arima_errors = pd.read_csv(path, index_col="origin", parse_dates=True)["arima"]
    history = totals["2020-04-04":].diff().rename("value").reset_index().assign(region="US")
    errors = []
    for origin in arima_errors.index:
        forecast = ec.forecast(history[history["date"] <= origin], horizon=13, quantiles=[0.5])
        medians = forecast.set_index("date")["value"]
        errors.append(np.sqrt(((totals[origin] + medians.cumsum() - totals[medians.index]) ** 2).mean()))
    assert np.mean(errors) < arima_errors.mean()
