"""Checks of time-varying covariates, and their resampling to the frequency of the counts."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from epicurves.core.frequency import Frequency, count_period_days, get_period_dates
from epicurves.data.diagnostics import ReadDiagnostics
from epicurves.data.long_table import get_value_columns, infer_table_frequency

# Minimum proportion of a period's days from which its sum is extrapolated.
MIN_OBSERVED_PROPORTION = 0.75


def check_covariates(
    covariates: pd.DataFrame, regions: pd.Index, dates: pd.DatetimeIndex, diagnostics: ReadDiagnostics
) -> pd.DataFrame:
    """List the `regions` that lack a covariate within the range of `dates`, and drop empty covariates."""
    names = get_value_columns(covariates)
    for name in names:
        observed = covariates.loc[covariates[name].notna(), ["region", "date"]]
        with_values = pd.Index(observed["region"].unique())
        with_overlap = observed.loc[observed["date"].between(dates[0], dates[-1]), "region"].unique()
        diagnostics.add_problem(f"no {name}", "no file gives it", regions.difference(with_values))
        detail = "none of its dates is among those of the counts"
        diagnostics.add_problem(f"no {name}", detail, with_values.difference(with_overlap))
    return covariates.drop(columns=[name for name in names if covariates[name].isna().all()])


def resample_covariates(
    covariates: pd.DataFrame,
    frequency: Frequency,
    reference_date: pd.Timestamp,
    summed_names: Collection[str],
) -> pd.DataFrame:
    """Resample covariates to the periods of the counts.

    Parameters
    ----------
    covariates : DataFrame
        Sorted rows of region, date and covariates. Each column may have a frequency of its own.
    frequency : Frequency
    reference_date : Timestamp
        The date of any period of the counts. It fixes the last day of the week.
    summed_names : collection of str
        The covariates to sum, such as precipitation. The others are averaged.
    """
    if frequency is Frequency.DAY or not get_value_columns(covariates):
        return covariates
    columns = {}
    for name in get_value_columns(covariates):
        table = covariates[["region", "date", name]].dropna().rename(columns={name: "value"})
        columns[name] = _resample_values(table, frequency, reference_date, name in summed_names)
    return pd.concat(columns, axis=1).sort_index().reset_index()


def _resample_values(
    table: pd.DataFrame, frequency: Frequency, reference_date: pd.Timestamp, is_summed: bool
) -> pd.Series:
    source_frequency = infer_table_frequency(table)
    if source_frequency is frequency:
        # A week that ends on another weekday is assigned to the week that contains its midpoint.
        midpoints = table["date"] - pd.Timedelta(days=3 * (frequency is Frequency.WEEK))
        return (
            table["value"]
            .groupby([table["region"], get_period_dates(midpoints, frequency, reference_date)])
            .mean()
        )
    days = _expand_to_days(table, source_frequency, is_summed)
    periods = days["value"].groupby(
        [days["region"], get_period_dates(days["date"], frequency, reference_date)]
    )
    means = periods.mean()
    if not is_summed:
        return means
    day_counts = count_period_days(means.index.get_level_values("date"), frequency)
    return (means * day_counts).where(periods.count() >= MIN_OBSERVED_PROPORTION * day_counts)


def _expand_to_days(table: pd.DataFrame, frequency: Frequency, is_summed: bool) -> pd.DataFrame:
    """Repeat each row for every day of its period. A summed value is divided evenly among them."""
    if frequency is Frequency.DAY:
        return table
    dates = get_period_dates(table["date"], frequency) if frequency is Frequency.MONTH else table["date"]
    day_counts = count_period_days(pd.DatetimeIndex(dates), frequency)
    rows = np.repeat(np.arange(len(table)), day_counts)
    offsets = (
        np.arange(len(rows)) - (np.cumsum(day_counts) - day_counts)[rows] - 6 * (frequency is Frequency.WEEK)
    )
    days = table.assign(date=dates, value=table["value"] / (day_counts if is_summed else 1)).iloc[rows]
    return days.assign(date=days["date"] + pd.to_timedelta(offsets, "D")).reset_index(drop=True)
