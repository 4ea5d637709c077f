"""Seeded, independent tasks, which a cluster can distribute without changing the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from epicurves.core.results import Tables

TaskFunction = Callable[[int], pd.DataFrame]
"""Computes the task with a given index. The result depends on nothing else that varies between calls, and
has string column names and no index, so that it survives a round trip through Parquet."""
TaskRunner = Callable[[TaskFunction, int], pd.DataFrame]
"""Returns the concatenated results of a number of tasks. A fit calls its runner at most once."""


class TaskSet(NamedTuple):
    """The arguments of a `TaskRunner`: call it as `run_tasks(*task_set)`."""

    function: TaskFunction
    task_count: int


def run_tasks_serially(function: TaskFunction, task_count: int) -> pd.DataFrame:
    """Run tasks 0 to `task_count - 1` in this process, and concatenate their tables in that order."""
    return pd.concat([function(index) for index in range(task_count)], ignore_index=True)


def create_rng(seed: int, *spawn_key: int) -> np.random.Generator:
    """Create a generator from `seed` that is independent of those with any other `spawn_key`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


@dataclass(frozen=True)
class FitContext:
    """The inputs of a method's script other than its dataset and settings.

    Attributes
    ----------
    seed : int
        Derived from the study's seed and the analysis's name.
    run_tasks : TaskRunner
        With `chunks`, the workflow passes a runner that reads the results of other jobs.
    upstream : mapping of str to Tables
        The tables of each analysis in `settings.list_upstream()`.
    files : mapping of str to Path
        The path of each file in `settings.list_files()`.
    archive : Path, optional
        The method's archive directory, with the files of earlier runs. It may not exist yet.
    """

    seed: int = 0
    run_tasks: TaskRunner = run_tasks_serially
    upstream: Mapping[str, Tables] = field(default_factory=dict)
    files: Mapping[str, Path] = field(default_factory=dict)
    archive: Path | None = None
