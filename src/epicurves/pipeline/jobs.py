"""The job: one stage applied to one source, dataset or analysis."""

from dataclasses import dataclass, field
from typing import Any, Literal

STAGES = ("download", "read", "scale", "scatter", "fit", "draw", "claims", "report")
# The URLs of a study that a run requests before it plans its jobs.
FetchPolicy = Literal["missing", "all", "none"]


@dataclass(frozen=True)
class Job:
    """Everything that determines a job's result. The fields are stored in the plan under these names.

    Attributes
    ----------
    stage : str
        One of `STAGES`.
    name : str
        The source, dataset or analysis, or "all" for a stage that has one job.
    rule : str
        Its rule in the Snakefile.
    key : str
        The digest of its settings, seed, code and library versions, and of the keys of its dependencies.
    script : str or None
        The module in `scripts` that computes its result.
    settings : dict
        The settings that its stage reads, as JSON.
    needs : list of str
        The ids of its dependencies: the jobs whose outputs it reads.
    outputs : list of str
        The files that it always writes, relative to the output directory.
    files : dict of str to str
        The absolute path of each of the user's input files. The paths are not in `key`, so they can change.
    archive : str or None
        A directory that it reads and adds to, and from which nothing is deleted.
    code : str
        The digest of `modules` and of everything that they import.
    libraries : dict of str to str
        The version of each library that `modules` import.
    megabytes : float
        The size of the raw data that it depends on, which sets its resources on a cluster.
    modules : list of str
        The module that defines `run_STAGE(job, store, *other_modules)`, followed by those other modules.
    """

    stage: str
    name: str
    rule: str
    key: str
    script: str | None
    settings: dict[str, Any]
    needs: list[str]
    outputs: list[str]
    files: dict[str, str]
    archive: str | None
    code: str
    libraries: dict[str, str]
    megabytes: float
    modules: list[str] = field(default_factory=list)  # absent from the plans of version 0.2

    @property
    def id(self) -> str:
        return f"{self.stage}/{self.name}"

    @property
    def manifest_path(self) -> str:
        return get_manifest_path(self.stage, self.name)

    @property
    def log_path(self) -> str:
        return get_log_path(self.stage, self.name)


def get_manifest_path(stage: str, name: str) -> str:
    """Return the path, in the output directory, of the record of what a job last read and wrote."""
    return f".epicurves/receipts/{stage}/{name}.json"


def get_log_path(stage: str, name: str) -> str:
    """Return the path of a job's log in the output directory."""
    separator = "/" if stage == "download" else "-"  # the name of a download is itself a path
    return f"logs/{stage}{separator}{name}.log"
