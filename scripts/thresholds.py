"""Estimate the thresholds of the Moving Epidemic Method, and the current level, of every region."""

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError
from epicurves.core.frequency import DAYS_PER_YEAR
from epicurves.core.results import TestResult, build_summary_table, build_tests_table
from epicurves.core.tasks import FitContext
from epicurves.data.dataset import Dataset
from epicurves.surveillance.monitored_series import select_series
from epicurves.surveillance.seasonality import check_seasonality, tabulate_seasons
from epicurves.surveillance.settings import ThresholdsAnalysis
from epicurves.surveillance.thresholds import MIN_SEASON_COUNT, fit_moving_epidemic_model

# Thresholds from fewer seasons are reported with a caution.
RECOMMENDED_SEASON_COUNT = 5


def run_analysis(
    dataset: Dataset, settings: ThresholdsAnalysis, context: FitContext
) -> dict[str, pd.DataFrame]:
    """Return each region's thresholds and epidemic periods, and the primary series by season."""
    series = select_series(dataset, settings).to_weeks().drop_incomplete_periods()
    panel, region = series.panel, series.primary_region
    if (day_count := len(panel.dates) * panel.frequency) < MIN_SEASON_COUNT * DAYS_PER_YEAR:
        raise InputError(
            f"thresholds need over {MIN_SEASON_COUNT} years of data, and there are {day_count} days"
        )
    panel = panel.with_values(panel.values / np.where(series.proportion > 0, series.proportion, np.nan))
    model = fit_moving_epidemic_model(panel, settings.season_start)
    seasons, periods = tabulate_seasons(model), model.tabulate_periods()
    primary_seasons = seasons[seasons["region"] == region].reset_index(drop=True)
    correlation = check_seasonality(primary_seasons, periods[periods["region"] == region])

    thresholds = model.tabulate_thresholds().astype({"level": "str"}).assign(latest=panel.values[:, -1])
    season = model.format_season(model.start_years[-1])
    current = seasons[seasons["season"] == season].merge(thresholds[["region", "pre_epidemic"]])
    onsets = current[current["value"] > current["pre_epidemic"]].groupby("region")["date"].min()
    thresholds["onset"] = onsets.reindex(thresholds["region"]).to_numpy()
    row = thresholds.set_index("region").loc[region]
    caveats = ("few_seasons",) if row["season_count"] < RECOMMENDED_SEASON_COUNT else ()
    test = TestResult(
        "level", "caution" if caveats else "describes", row["latest"], subject=region, caveats=caveats
    )
    return {
        "thresholds": series.label_regions(thresholds),
        "periods": series.label_regions(periods),
        "seasons": primary_seasons,
        "summary": build_summary_table(
            **series.summary_entries,
            season=season,
            season_start=model.season_start,
            seasonal_correlation=correlation,
            is_nowcast=(series.proportion[:, -1] < 1).any(),
        ),
        "tests": build_tests_table([test]),
    }
