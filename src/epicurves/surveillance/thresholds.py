"""The Moving Epidemic Method (Vega et al. 2013, 2015): epidemic periods and intensity thresholds.

A season's epidemic is the run of weeks with the largest share of its total, lengthened until one more week
adds little. The thresholds are upper prediction limits of the highest values before, during and after the
epidemics of earlier seasons.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from epicurves.core.errors import InputError
from epicurves.core.frequency import Frequency
from epicurves.core.measure_type import MeasureType
from epicurves.core.panel import Panel
from epicurves.core.validation import validate_panel
from epicurves.surveillance.count_model import build_series_table
from epicurves.surveillance.settings import ThresholdSettings

# An epidemic ends where a further week adds less than this percentage of the season's total.
MIN_WEEKLY_PERCENTAGE = 2.8
# The standard deviation, in weeks, of the kernel that smooths the curve of that percentage.
SMOOTHING_BANDWIDTH = 1.0
# Each threshold is estimated from about this many values, the highest of each season.
SAMPLE_SIZE = 30
MIN_SEASON_COUNT, MAX_SEASON_COUNT = 2, 10
# A season is complete if it has this proportion of the weeks of the series' longest.
MIN_SEASON_COVERAGE = 0.9
EPIDEMIC_PROBABILITY = 0.95
INTENSITY_PROBABILITIES = {"medium": 0.4, "high": 0.9, "very_high": 0.975}
LEVELS = ("baseline", "low", "medium", "high", "very high")
MAX_SEASON_WEEKS = 53


@dataclass(frozen=True)
class MovingEpidemicModel:
    """The method applied to the weekly `panel`, whose seasons begin in the month `season_start`."""

    panel: Panel
    season_start: int

    @cached_property
    def start_years(self) -> np.ndarray:
        """The year in which the season of each date begins. Shape (date_count,)."""
        return np.asarray(self.panel.dates.year - (self.panel.dates.month < self.season_start))

    def format_season(self, year: int) -> str:
        """Name the season that begins in `year`, as in "2023/24"."""
        return f"{year}" if self.season_start == 1 else f"{year}/{(year + 1) % 100:02d}"

    @cached_property
    def _weeks(self) -> tuple[np.ndarray, np.ndarray]:
        """The date index and value of each observed week, of shape (series_count, season_count, 53)."""
        years, first_columns = np.unique(self.start_years, return_index=True)
        columns = np.minimum(first_columns[:, None] + np.arange(MAX_SEASON_WEEKS), len(self.start_years))
        is_in_season = np.append(self.start_years, 0)[columns] == years[:, None]
        values = np.where(is_in_season, self.panel.values.take(columns, axis=1, mode="clip"), np.nan)
        # Missing weeks are moved to the end, so the observed ones are consecutive.
        order = np.argsort(np.isnan(values), axis=2, kind="stable")
        return np.take_along_axis(columns[None], order, axis=2), np.take_along_axis(values, order, axis=2)

    @cached_property
    def is_complete(self) -> np.ndarray:
        """Whether each season has enough weeks and any cases. Shape (series_count, season_count)."""
        week_counts = (~np.isnan(self._weeks[1])).sum(axis=2)
        has_enough_weeks = week_counts >= MIN_SEASON_COVERAGE * week_counts.max(axis=1, keepdims=True)
        return has_enough_weeks & (week_counts > 1) & (np.nansum(self._weeks[1], axis=2) > 0)

    @cached_property
    def _epidemic_weeks(self) -> tuple[np.ndarray, np.ndarray]:
        """The first week and the length of the epidemic of each complete season."""
        values = self._weeks[1]
        week_counts = (~np.isnan(values)).sum(axis=2)
        starts, lengths = np.zeros((2, *week_counts.shape), int)
        for week_count in np.unique(week_counts[self.is_complete]):
            seasons = self.is_complete & (week_counts == week_count)
            starts[seasons], lengths[seasons] = _find_epidemics(values[seasons][:, :week_count])
        return starts, lengths

    def tabulate_periods(self) -> pd.DataFrame:
        """Return the table of `find_epidemic_periods`."""
        rows, seasons = np.nonzero(self.is_complete)
        (columns, values), (starts, lengths) = self._weeks, self._epidemic_weeks
        weeks = {
            "start": starts,
            "end": starts + lengths - 1,
            "peak_date": np.nan_to_num(values).argmax(axis=2),
        }
        labels = np.array([self.format_season(year) for year in np.unique(self.start_years)])
        dates = {
            name: self.panel.dates[columns[rows, seasons, week[rows, seasons]]]
            for name, week in weeks.items()
        }
        peaks = np.nanmax(values[rows, seasons], axis=1)
        return build_series_table(self.panel.take(rows), {"season": labels[seasons], **dates, "peak": peaks})

    def tabulate_thresholds(self) -> pd.DataFrame:
        """Return the table of `estimate_thresholds`."""
        later_season_counts = self.is_complete[:, ::-1].cumsum(axis=1)[:, ::-1]
        is_used = self.is_complete & (later_season_counts <= MAX_SEASON_COUNT)
        season_counts = is_used.sum(axis=1)
        is_used &= (season_counts >= MIN_SEASON_COUNT)[:, None]
        starts, lengths = (array[..., None] for array in self._epidemic_weeks)
        weeks, values = np.arange(MAX_SEASON_WEEKS), self._weeks[1]
        is_sampled = is_used[..., None] & (
            weeks < np.round(SAMPLE_SIZE / season_counts.clip(1))[:, None, None]
        )

        def sample_highest(is_in_phase: np.ndarray) -> pd.DataFrame:
            descending = -np.sort(-np.where(is_in_phase, values, np.nan), axis=2)
            return pd.DataFrame(np.where(is_sampled, descending, np.nan).reshape(len(values), -1))

        thresholds = {
            "pre_epidemic": _compute_upper_limit(sample_highest(weeks < starts), EPIDEMIC_PROBABILITY),
            "post_epidemic": _compute_upper_limit(
                sample_highest(weeks >= starts + lengths), EPIDEMIC_PROBABILITY
            ),
        }
        peaks = sample_highest((weeks >= starts) & (weeks < starts + lengths))
        # A sample that includes a zero is shifted by 1 before the logarithm is taken.
        offset = (peaks <= 0).any(axis=1).to_numpy(float)
        log_peaks = np.log(peaks.clip(lower=0).add(offset, axis=0))
        for name, probability in INTENSITY_PROBABILITIES.items():
            thresholds[name] = np.exp(_compute_upper_limit(log_peaks, probability)) - offset
        levels = self._classify_latest(thresholds)
        return build_series_table(self.panel, {**thresholds, "season_count": season_counts, "level": levels})

    def _classify_latest(self, thresholds: dict[str, np.ndarray]) -> np.ndarray:
        """Name the intensity of each last week. After the peak, the post-epidemic threshold applies."""
        season = self.panel.values[:, self.start_years == self.start_years[-1]]
        latest = season[:, -1]
        has_peaked = (season > np.maximum(latest, thresholds["pre_epidemic"])[:, None]).any(axis=1)
        is_epidemic = latest > np.where(has_peaked, thresholds["post_epidemic"], thresholds["pre_epidemic"])
        exceeded_counts = np.sum([latest > thresholds[name] for name in INTENSITY_PROBABILITIES], axis=0)
        levels = np.array(LEVELS, object)[is_epidemic * (1 + exceeded_counts)]
        levels[np.isnan(latest + thresholds["pre_epidemic"])] = None
        return levels


def estimate_thresholds(table: pd.DataFrame, *, season_start: int | None = None) -> pd.DataFrame:
    """Estimate epidemic and intensity thresholds by the Moving Epidemic Method, as R's mem does by default.

    The latest ten complete seasons are used, so a season in progress does not affect its own thresholds.

    Parameters
    ----------
    table : DataFrame
        The columns region, date and one measure, and optionally stratum. The dates are weekly, or daily, in
        which case seven days at a time are aggregated. Weeks may be missing, as they often are in summer.
    season_start : int, optional
        The month in which seasons start. By default, the month with the lowest activity.

    Returns
    -------
    result : DataFrame
        By region: the `pre_epidemic` and `post_epidemic` thresholds, the `medium`, `high` and `very_high`
        intensity thresholds, the `season_count` behind them, and the `level` of the last week: baseline, low,
        medium, high or very high. They are missing for a region with fewer than two complete seasons.

    References
    ----------
    - Vega et al. (2013). Influenza surveillance in Europe: establishing epidemic thresholds by the moving
      epidemic method. Influenza and Other Respiratory Viruses 7, 546-558.
    - Vega et al. (2015). Influenza surveillance in Europe: comparing intensity levels calculated using the
      moving epidemic method. Influenza and Other Respiratory Viruses 9, 234-246.

    Examples
    --------
    >>> import epicurves as ec
    >>> dates = pd.date_range("2019-07-06", "2024-01-20", freq="7D")
    >>> rates = 5 + 100 * np.cos(np.pi * (dates.day_of_year - 20) / 365) ** 20 * (dates.year - 2018)
    >>> table = pd.DataFrame({"region": "A", "date": dates, "rate": rates})
    >>> ec.estimate_thresholds(table)[["season_count", "level"]].to_numpy().tolist()
    [[4, 'high']]
    """
    settings = ThresholdSettings.from_arguments(locals())
    return fit_moving_epidemic_model(
        validate_panel(table, "table"), settings.season_start
    ).tabulate_thresholds()


def find_epidemic_periods(table: pd.DataFrame, *, season_start: int | None = None) -> pd.DataFrame:
    """Find the start, end and peak of each complete season's epidemic, by the Moving Epidemic Method.

    Parameters
    ----------
    table : DataFrame
        As for `estimate_thresholds`.
    season_start : int, optional
        The month in which seasons start. By default, the month with the lowest activity.

    Returns
    -------
    result : DataFrame
        By region and `season`: the dates of the epidemic's first and last week (`start`, `end`), and the date
        and value of the highest week (`peak_date`, `peak`).

    References
    ----------
    - Vega et al. (2013). Influenza surveillance in Europe: establishing epidemic thresholds by the moving
      epidemic method. Influenza and Other Respiratory Viruses 7, 546-558.

    Examples
    --------
    >>> import epicurves as ec
    >>> dates = pd.date_range("2021-07-03", "2023-06-24", freq="7D")
    >>> rates = 5 + 100 * np.cos(np.pi * (dates.day_of_year - 20) / 365) ** 20
    >>> table = pd.DataFrame({"region": "A", "date": dates, "rate": rates})
    >>> ec.find_epidemic_periods(table)["peak_date"].dt.strftime("%d %b %Y").tolist()
    ['22 Jan 2022', '21 Jan 2023']
    """
    settings = ThresholdSettings.from_arguments(locals())
    return fit_moving_epidemic_model(validate_panel(table, "table"), settings.season_start).tabulate_periods()


def fit_moving_epidemic_model(panel: Panel, season_start: int | None = None) -> MovingEpidemicModel:
    """Apply the method to a daily or weekly `panel`. By default, seasons start in the lowest month."""
    if panel.frequency is Frequency.MONTH:
        raise InputError("the Moving Epidemic Method needs daily or weekly data, and this is monthly")
    panel = aggregate_trailing_weeks(panel)
    return MovingEpidemicModel(panel, season_start or _find_lowest_month(panel))


def aggregate_trailing_weeks(panel: Panel) -> Panel:
    """Aggregate a daily `panel` to periods of seven days, of which the last ends on its last date.

    Counts are summed, and other measures averaged. Any other panel is returned unchanged.
    """
    if panel.frequency is not Frequency.DAY:
        return panel
    days = panel.take(columns=slice(len(panel.dates) % 7, None))
    if days.dates.empty:
        raise InputError(f"at least 7 days are needed, and the data has {len(panel.dates)}")
    weeks, values = days.take(columns=slice(6, None, 7)), days.values.reshape(len(days.values), -1, 7)
    values = values.sum(axis=2) if panel.measure_type is MeasureType.COUNT else values.mean(axis=2)
    return replace(weeks, values=values, frequency=Frequency.WEEK, denominator=None, reporting_triangle=None)


def _find_lowest_month(panel: Panel) -> int:
    """Find the month that is farthest into the off-season: the minimum of a three-month moving average."""
    values = np.nan_to_num(panel.values).clip(0)
    shares = values / values.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    monthly = (
        pd.Series(shares.sum(axis=0)).groupby(panel.dates.month).mean().reindex(range(1, 13), fill_value=0)
    )
    return int((monthly + np.roll(monthly, 1) + np.roll(monthly, -1)).idxmin())


def _find_epidemics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first week and length of the epidemic in each row of `values`, which has no missing week."""
    week_count = values.shape[1]
    cumulative = np.pad(values.cumsum(axis=1), ((0, 0), (1, 0)))
    # The maximum accumulated percentage curve: the largest share of the total in a run of each length.
    percentages, best_starts = np.zeros(cumulative.shape), np.zeros(cumulative.shape, int)
    for length in range(1, week_count + 1):
        sums = cumulative[:, length:] - cumulative[:, :-length]
        percentages[:, length], best_starts[:, length] = (
            100 * sums.max(axis=1) / cumulative[:, -1],
            sums.argmax(axis=1),
        )
    smoothed = np.maximum(percentages @ _build_local_linear_smoother(week_count + 1).T, 0)
    is_flat = np.diff(smoothed, axis=1) < MIN_WEEKLY_PERCENTAGE
    lengths = np.where(is_flat.any(axis=1), np.maximum(is_flat.argmax(axis=1), 1), week_count)
    return best_starts[np.arange(len(values)), lengths], lengths


def _build_local_linear_smoother(point_count: int) -> np.ndarray:
    """Return the hat matrix of local linear regression on evenly spaced points, with a Gaussian kernel."""
    distances = np.arange(point_count) - np.arange(point_count)[:, None]
    kernel = np.exp(-0.5 * (distances / SMOOTHING_BANDWIDTH) ** 2)
    first_moment, second_moment = ((kernel * distances**order).sum(axis=1, keepdims=True) for order in (1, 2))
    weights = kernel * (second_moment - distances * first_moment)
    return weights / weights.sum(axis=1, keepdims=True)


def _compute_upper_limit(samples: pd.DataFrame, probability: float) -> np.ndarray:
    """Compute the quantile of a normal distribution fitted to each row of `samples`, ignoring NaN."""
    return (samples.mean(axis=1) + ndtri(probability) * samples.std(axis=1)).to_numpy()
