# Snakemake cannot detect a change in imported code. So the run's plan says which jobs are out of date, and
# each job writes a manifest besides its results. See docs/architecture.md.
import os
import re
import sys
from pathlib import Path

from epicurves.pipeline.jobs import get_log_path, get_manifest_path
from epicurves.pipeline.store import PLAN

JOB_ENVIRONMENT = "../envs/jobs.yaml"
# Starts a worker, which loads the job's inputs, calls its script and writes its outputs.
RUN_SCRIPT = '"$EPICURVES_PYTHON" -IS "$EPICURVES_LAUNCHER" {params.job:q}'
# Requests to a cluster by stage, each a base amount and an amount per megabyte of raw data.
FIT_REQUEST = {"mem_mb": (1500, 20), "runtime": (20, 0.5)}
RESOURCE_REQUESTS = {
    "read": {"mem_mb": (1000, 12), "runtime": (10, 0.05)},
    "scale": {"mem_mb": (1000, 12), "runtime": (10, 0.05)},
    "scatter": FIT_REQUEST,
    "fit": FIT_REQUEST,
    "draw": {"mem_mb": (1000, 8), "runtime": (10, 0.05)},
    "report": {"mem_mb": (1000, 12), "runtime": (10, 0.05)},
}


def resolve_path(path):
    """Locate `path` in the output directory. `local` exempts it from the prefix of a module."""
    return local(os.path.normpath(Path(RUN.path_prefix, path)))


def declare_output(path):
    """Without `update`, Snakemake would delete the previous result before the job had produced a new one."""
    return update(resolve_path(path))


def declare_tables(directory, rule_name):
    """Declare the Parquet files that each job of a rule writes in `directory`, as named outputs."""
    job = next(job for job in RUN.jobs.values() if job.rule == rule_name)
    return {Path(path).stem: declare_output(f"{directory}/{Path(path).name}") for path in job.outputs}


def declare_report_output(path, category):
    """Declare an output, and include it in Snakemake's `--report` if a browser can show it."""
    if Path(path).suffix not in (".png", ".csv", ".html"):
        return declare_output(path)
    return report(declare_output(path), category=category, labels={"name": Path(path).name})


def declare_manifest(stage, name="{name}"):
    return declare_output(get_manifest_path(stage, name))


def declare_log(stage, name="{name}"):
    return resolve_path(get_log_path(stage, name))


def declare_inputs(stage, name=None):
    return lambda wildcards: list_job_inputs(RUN.get_job(stage, name or wildcards.name))


def list_job_inputs(job):
    """List the files that `job` reads. Snakemake ignores the modification time of an `ancient` one."""
    is_up_to_date = job.id in RUN.up_to_date
    # The plan is rewritten by every run, so it triggers each job that does not ignore its time.
    inputs = [ancient(resolve_path(PLAN)) if is_up_to_date else resolve_path(PLAN)]
    for dependency in (RUN.jobs[job_id] for job_id in job.needs):
        inputs.append(resolve_path(dependency.manifest_path))
        for path in dependency.outputs:
            if path.startswith("downloads/") or path.endswith(".parquet"):
                inputs.append(ancient(resolve_path(path)))
    for path in map(Path, job.files.values()):
        user_file = local(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path))
        if set(user_file) & set("{}"):
            continue  # Snakemake would read a wildcard. The plan already tracks the file's checksum.
        if not path.exists():
            # A parent workflow may produce it. Otherwise it should fail only this job, not the whole DAG.
            if RUN.is_module:
                inputs.append(user_file)
        elif (modified := path.stat().st_mtime) <= RUN.store.lock_time:  # a future time would be an error
            manifest = RUN.store.directory / job.manifest_path
            is_only_touched = is_up_to_date and modified > manifest.stat().st_mtime
            inputs.append(ancient(user_file) if is_only_touched else user_file)
    return inputs


def list_stage_outputs(stage):
    jobs = RUN.list_jobs(stage)
    return [resolve_path(path) for job in jobs for path in (*job.outputs, job.manifest_path)]


def list_exhibit_outputs():
    jobs = [job for job in RUN.list_jobs("draw") if job.settings["exhibits"]]
    exhibits = [path for job in jobs for path in job.outputs if path.startswith("exhibits/")]
    return [resolve_path(path) for path in (*exhibits, *(job.manifest_path for job in jobs))]


def build_name_pattern(rule_name):
    """Return a regular expression that matches the names of a rule's jobs, and nothing if it has none."""
    return "|".join(re.escape(job.name) for job in RUN.jobs.values() if job.rule == rule_name) or "(?!)"


def declare_job_arguments(stage, name=None):
    # The parameter `output` stops Snakemake from recording the value, for which it would import pandas.
    def list_arguments(wildcards, output):
        job = RUN.get_job(stage, name or wildcards.name)
        return [RUN.path_prefix, job.id, job.log_path]

    return list_arguments


def declare_resource(resource, stage, name=None):
    """Request more of `resource` for larger data, and double it at each retry."""
    base, per_megabyte = RESOURCE_REQUESTS[stage][resource]

    def compute_request(wildcards, attempt):
        job = RUN.get_job(stage, name or wildcards.name)
        return round((base + per_megabyte * job.megabytes) * 2 ** (attempt - 1))

    return compute_request


def fill_method_docstrings(method):
    """Substitute `method` in the docstring of the rule just defined, which has to be a string literal."""
    for definition in workflow.rules:
        if definition.docstring:
            definition.docstring = definition.docstring.replace("{method}.py", f"{method}.py")


def handle_start():
    RUN.has_started = True
    RUN.start_fork_server()


def handle_failure():
    if RUN.prints_failures:
        print(*(f"Error: {cause}" for cause in RUN.list_failures()), sep="\n", file=sys.stderr)
    RUN.write_partial_report()
