"""Score the default forecaster on the forecast hubs' own rounds: `python -m benchmarks.hubs DIRECTORY`.

Each subdirectory of DIRECTORY is a task, with vintages.parquet (region, date, value, as_of), rivals.parquet
(model, region, as_of, date, quantile, value; with the models `baseline` and `ensemble`), final.csv (region,
date, value) and, optionally, population.csv (region, population) and indicators.parquet (region, date, as_of
and a column for each indicator). In a round, the forecaster gets the rows whose as_of is no later than the
round's.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import epicurves as ec
from epicurves.forecasting.forecast_input import TOTAL_REGION
from epicurves.forecasting.scores import compute_wis, estimate_relative_score
from epicurves.forecasting.settings import HUB_QUANTILES

KEYS = ["as_of", "region", "date"]
WEEKLY_HORIZON = 4
# The Omicron rounds would outweigh all earlier ones, so the rounds after this date are scored separately.
SPLIT_DATES = {"covid-cases": "2021-12-18"}
# At an onset, the total is below its mean of the past year, and rises by this factor within the horizon.
ONSET_GROWTH = 1.3


@dataclass(frozen=True)
class ForecastTask:
    """A rolling-origin evaluation, as long tables.

    Attributes
    ----------
    name : str
    final : DataFrame
        region, date, value: the outcomes, and the history too unless there are `vintages`.
    origins : DatetimeIndex
    horizon : int
    levels : sequence of float
    vintages, indicators : DataFrame, optional
    rivals : dict of str to DataFrame
        Other models' forecasts, as as_of, region, date, quantile, value.
    """

    name: str
    final: pd.DataFrame
    origins: pd.DatetimeIndex
    horizon: int = WEEKLY_HORIZON
    levels: Sequence[float] = HUB_QUANTILES
    vintages: pd.DataFrame | None = None
    indicators: pd.DataFrame | None = None
    rivals: dict[str, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def total(self) -> pd.Series:
        """The sum of the final values, by date."""
        return self.final.groupby("date")["value"].sum()

    @cached_property
    def outcomes(self) -> pd.Series:
        """The final values and their total, by region and date."""
        total = self.total.reset_index().assign(region=TOTAL_REGION)
        return pd.concat([self.final, total]).set_index(["region", "date"])["value"]

    def get_history(self, origin: pd.Timestamp) -> pd.DataFrame:
        """Return the rows that were known at `origin`."""
        return _select_known_rows(self.final if self.vintages is None else self.vintages, origin)

    def run_forecast(self, origin: pd.Timestamp) -> tuple[pd.DataFrame, float]:
        """Return the default forecast from `origin`, with the total, and its CPU time in seconds."""
        history = self.get_history(origin)
        indicators = None if self.indicators is None else _select_known_rows(self.indicators, origin)
        start = time.process_time()
        forecast = ec.forecast(history, self.horizon, self.levels, indicators=indicators, total=True)
        return forecast.assign(as_of=origin), time.process_time() - start

    def score(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """Score a long table of `forecasts`, as `score_quantiles` does."""
        return self.score_quantiles(forecasts.pivot(index=KEYS, columns="quantile", values="value").dropna())

    def score_quantiles(self, quantiles: pd.DataFrame) -> pd.DataFrame:
        """Return the WIS and coverage of each row of `quantiles` whose outcome is known and not negative."""
        observed = self.outcomes.reindex(quantiles.index.droplevel("as_of")).to_numpy()
        wis = compute_wis(quantiles.to_numpy(), quantiles.columns, observed)
        scores = pd.DataFrame({"wis": wis}, quantiles.index)
        for name, lower, upper in (("coverage_50", 0.25, 0.75), ("coverage_95", 0.025, 0.975)):
            scores[name] = (quantiles[lower] <= observed) & (observed <= quantiles[upper])
        return scores[observed >= 0]

    def select_onsets(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Select the `scores` of weekly forecasts whose origin is an onset."""
        is_low = self.total < self.total.rolling(52, min_periods=1).mean()
        is_rising = self.total.shift(-WEEKLY_HORIZON) > ONSET_GROWTH * self.total
        return scores[scores.index.get_level_values("as_of").isin(self.total.index[is_low & is_rising])]


def _select_known_rows(table: pd.DataFrame, origin: pd.Timestamp) -> pd.DataFrame:
    return table[table["as_of" if "as_of" in table else "date"] <= origin]


def read_hub_task(directory: Path) -> ForecastTask:
    """Read one subdirectory, in the format of the module's docstring."""
    vintages, rivals = (pd.read_parquet(directory / f"{name}.parquet") for name in ("vintages", "rivals"))
    if (path := directory / "population.csv").exists():
        vintages = vintages.merge(pd.read_csv(path, dtype={"region": str}), how="left")
    return ForecastTask(
        directory.name,
        final=pd.read_csv(directory / "final.csv", dtype={"region": str}, parse_dates=["date"]),
        origins=pd.DatetimeIndex(np.intersect1d(rivals["as_of"].unique(), vintages["as_of"].unique())),
        levels=sorted(rivals["quantile"].unique()),
        vintages=vintages,
        indicators=pd.read_parquet(path) if (path := directory / "indicators.parquet").exists() else None,
        rivals=dict(iter(rivals.groupby("model"))),
    )


def read_hub_tasks(directory: Path) -> Iterator[ForecastTask]:
    """Read every task in `directory`, and split those in `SPLIT_DATES` in two."""
    for path in sorted(directory.glob("*/vintages.parquet")):
        task = read_hub_task(path.parent)
        if (split_date := SPLIT_DATES.get(task.name)) is None:
            yield task
            continue
        is_early = task.origins <= split_date
        for suffix, origins in (
            (f"to {split_date}", task.origins[is_early]),
            ("later", task.origins[~is_early]),
        ):
            if len(origins):
                yield replace(task, name=f"{task.name}, {suffix}", origins=origins)


def score_models(task: ForecastTask) -> tuple[dict[str, pd.DataFrame], float]:
    """Return the scores of `epicurves` and of each rival, and the CPU seconds of our slowest round."""
    forecasts, durations = zip(*map(task.run_forecast, task.origins), strict=True)
    models = {"epicurves": pd.concat(forecasts), **task.rivals}
    return {name: task.score(table) for name, table in models.items()}, max(durations)


def format_relative_wis(scores: pd.DataFrame, reference: pd.DataFrame) -> str:
    """Format the relative WIS on the forecasts that both models made, with its 95% interval."""
    sums = pd.concat([scores["wis"], reference["wis"]], axis=1, join="inner").groupby("as_of").sum()
    ratio = estimate_relative_score(*sums.to_numpy().T, WEEKLY_HORIZON, np.random.default_rng(0))
    return f"{ratio.estimate:.3f} ({ratio.lower:.2f}–{ratio.upper:.2f})"


def format_coverages(regional: pd.DataFrame, total: pd.DataFrame, onsets: pd.DataFrame) -> list[str]:
    """Format the 50% and 95% coverage of `regional` scores, and the 95% coverage of the other two."""
    cells = [f"{scores['coverage_95'].mean():.0%}" if len(scores) else "" for scores in (total, onsets)]
    return [f"{regional['coverage_50'].mean():.0%}, {regional['coverage_95'].mean():.1%}", *cells]


def count_origins(scores: pd.DataFrame) -> int:
    return scores.index.get_level_values("as_of").nunique()


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*columns: str) -> None:
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_task_scores(task: ForecastTask) -> None:
    scores, seconds = score_models(task)
    default, baseline, ensemble = (scores.pop(model) for model in ("epicurves", "baseline", "ensemble"))
    total = default.xs(TOTAL_REGION, level="region")
    default = default.loc[default.index.intersection(baseline.index).intersection(ensemble.index)]
    teams = [
        f"{name}: {format_relative_wis(default, team)}"
        for name, team in scores.items()
        if team.index.isin(default.index).any()
    ]
    print_row(
        task.name,
        count_origins(default),
        format_relative_wis(default, baseline),
        format_relative_wis(ensemble.loc[default.index], baseline).split()[0],
        format_relative_wis(default, ensemble),
        "; ".join(teams),
        *format_coverages(default, total, task.select_onsets(default)),
        f"{seconds:.2f} s",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    if not any(directory.glob("*/vintages.parquet")):
        parser.error(f"no subdirectory of {directory} contains vintages.parquet")
    print_header(
        "Task", "Rounds", "Relative WIS", "Ensemble's relative WIS", "WIS relative to the ensemble",
        "WIS relative to a leading team", "50%, 95% coverage", "Total, 95%", "Onsets, 95%", "Slowest round",
    )  # fmt: skip
    for task in read_hub_tasks(directory):
        print_task_scores(task)


if __name__ == "__main__":
    main()
