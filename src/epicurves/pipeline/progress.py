"""A Snakemake logger plugin that shows a progress bar for each stage, locally and on a cluster."""

import logging
from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from epicurves.pipeline.jobs import STAGES
from epicurves.pipeline.run import Run


class ProgressDisplay:
    """Turns Snakemake's log records into progress bars, and keeps their text.

    Attributes
    ----------
    is_execution : bool
        Whether Snakemake was asked to execute jobs, rather than for a listing.
    messages, errors : list of str
        The text of all records, and of the errors among them.
    """

    def __init__(self, run: Run) -> None:
        self.is_execution = False
        self.messages: list[str] = []
        self.errors: list[str] = []
        self._run = run
        self._stage_by_rule = {job.rule: job.stage for job in run.jobs.values()}
        self._stage_by_job_number: dict[int, str | None] = {}
        self._bar_by_stage: dict[str | None, TaskID] = {}
        columns = (TextColumn("{task.description}"), BarColumn(bar_width=24), MofNCompleteColumn())
        self._progress = Progress(*columns, "{task.fields[note]}", console=Console(), refresh_per_second=4)

    def handle_record(self, record: logging.LogRecord, text: str) -> None:
        """Update the bars from `record`, whose formatted message is `text`."""
        fields = vars(record)
        event = fields.get("event")
        self.messages.append(text)
        if event == LogEvent.WORKFLOW_STARTED:
            self.is_execution = True
        elif event == LogEvent.RUN_INFO and "stats" in fields and not self._bar_by_stage:
            self._start_bars(fields["stats"])
        elif event == LogEvent.JOB_INFO:
            self._stage_by_job_number[fields["jobid"]] = self._stage_by_rule.get(fields["rule_name"])
        elif event == LogEvent.JOB_FINISHED:
            if (stage := self._stage_by_job_number.get(fields["job_id"])) in self._bar_by_stage:
                self._progress.advance(self._bar_by_stage[stage])
        elif record.levelno >= logging.ERROR:
            self.errors.append(text)

    def stop(self) -> None:
        """Stop refreshing the bars, if any were shown."""
        if self._bar_by_stage:
            self._progress.stop()

    def _start_bars(self, job_count_by_rule: dict[str, int]) -> None:
        scheduled_counts: Counter[str | None] = Counter()
        for rule, job_count in job_count_by_rule.items():
            scheduled_counts[self._stage_by_rule.get(rule)] += job_count
        for stage in STAGES:
            jobs = self._run.list_jobs(stage)
            up_to_date_count = sum(job.id in self._run.up_to_date for job in jobs)
            # --forcerun can schedule jobs that are up to date.
            reused_count = min(up_to_date_count, len(jobs) - scheduled_counts[stage])
            if total := reused_count + scheduled_counts[stage]:
                note = f"{reused_count} up to date" if reused_count else ""
                self._bar_by_stage[stage] = self._progress.add_task(
                    stage, total=total, completed=reused_count, note=note
                )
        self._progress.start()


class LogHandler(LogHandlerBase):
    """The plugin's entry point, which Snakemake finds by this name and instantiates."""

    display: ProgressDisplay
    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        self.display.handle_record(record, self.format(record))
