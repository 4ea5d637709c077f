"""The content of `provenance.json`. It is sent with the report, so it does not identify the machine."""

import platform
from typing import Any

from epicurves.io.catalogue import SOURCES
from epicurves.pipeline.fingerprint import compute_digest
from epicurves.pipeline.jobs import Job
from epicurves.pipeline.store import OutputStore
from epicurves.report.redaction import Redactor, remove_url_secrets

# The fields of each job's manifest that `provenance.json` repeats.
PROVENANCE_FIELDS = ("seconds", "peak_megabytes", "outputs")


def create_redactor(store: OutputStore) -> Redactor:
    """Create the redactor of the study's input files and output directory."""
    files = {name: path for job in store.plan.values() for name, path in job.files.items()}
    return Redactor(files, [str(store.directory)])


def build_provenance(report_job: Job, store: OutputStore) -> dict[str, Any]:
    """Collect the settings, input checksums, code and library versions, and each job's time and memory."""
    study = report_job.settings["study"]
    used_names = {analysis["dataset"] for analysis in study["analyses"].values()}
    datasets = {name: settings for name, settings in study["datasets"].items() if name in used_names}
    jobs = _list_used_jobs(store)
    manifests = {job.id: store.read_job_manifest(job) for job in jobs if job.id in report_job.needs}
    sources = [SOURCES[job.name] for job in jobs if job.stage == "download"]
    input_checksums = {source.path: source.sha256 for source in sources}
    libraries = {"snakemake": report_job.settings["versions"]["snakemake"]}
    for manifest in manifests.values():
        input_checksums |= manifest["files"]
        libraries |= manifest["libraries"]
    fetch_times = report_job.settings["fetched"]
    return {
        "study": report_job.settings["name"],
        "epicurves": report_job.settings["versions"]["epicurves"],
        "code": compute_digest(sorted({job.code for job in store.plan.values()})),
        "platform": f"{platform.system()} {platform.machine()}",
        "libraries": dict(sorted(libraries.items())),
        "inputs": input_checksums,
        "sources": {
            source.path: {"urls": source.urls, "credit": source.credit, "licence": source.licence}
            for source in sources
        },
        "fetched": {url: time for url, time in fetch_times.items() if url in input_checksums},
        "settings": study | {"datasets": remove_url_secrets(datasets)},
        "jobs": [
            {"job": job.id, "key": job.key, "code": job.code, "seed": job.settings.get("seed")}
            | {field: manifests[job.id][field] for field in PROVENANCE_FIELDS}
            for job in jobs
            if job.id in manifests
        ],
        "missing": [job.id for job in jobs if job.id not in manifests],
    }


def _list_used_jobs(store: OutputStore) -> list[Job]:
    """List the jobs of analyses and claims, and all jobs that they depend on, in topological order."""
    used_ids: set[str] = set()
    for job in reversed(store.plan.values()):
        if job.stage in ("draw", "claims") or job.id in used_ids:
            used_ids.update([job.id, *job.needs])
    return [job for job in store.plan.values() if job.id in used_ids]
