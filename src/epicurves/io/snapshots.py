"""Keep each version of a file whose `url` changes, with its checksum and the time when it was fetched."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from epicurves.core.bundle import compute_checksum
from epicurves.data.settings import redact_url
from epicurves.io.download import DownloadError, download_file, format_failures

# The subdirectory for snapshots in an output directory's downloads, in the cache and in a mirror.
SNAPSHOT_DIRECTORY = "current"
HISTORY_FILE = "history.json"
# Number of hexadecimal digits of a digest in a directory's name.
DIGEST_LENGTH = 16
MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Snapshot:
    """One version of a URL's content.

    Attributes
    ----------
    path : Path
    sha256 : str
    fetched : str
        When this content was first fetched, in ISO 8601 and UTC.
    """

    path: Path
    sha256: str
    fetched: str


def find_snapshot(url: str, root: Path) -> Snapshot | None:
    """Return the latest version of `url` under `root`, unless there is none or it has been altered."""
    if history := _read_history(url, root):
        snapshot = Snapshot(_get_path(url, root, history[-1]["sha256"]), **history[-1])
        if compute_checksum(snapshot.path) == snapshot.sha256:
            return snapshot
    return None


def fetch_snapshot(url: str, root: Path, *, uses_mirror: bool = True) -> Snapshot:
    """Store the present content of `url` under `root`, beside its earlier versions.

    With `uses_mirror`, a version in EPICURVES_MIRROR takes the place of a request.
    """
    directory = _get_directory(url, root)
    directory.mkdir(parents=True, exist_ok=True)
    mirror = uses_mirror and os.environ.get("EPICURVES_MIRROR")
    with tempfile.TemporaryDirectory(dir=directory) as staging_directory:
        staged_path = Path(staging_directory, "content")
        fetched = datetime.now(UTC).isoformat(timespec="seconds")
        if mirror and (mirrored := find_snapshot(url, Path(mirror).expanduser())):
            shutil.copyfile(mirrored.path, staged_path)
            fetched = mirrored.fetched
        elif failures := download_file([url], None, staged_path):
            raise DownloadError(
                f"cannot download {redact_url(url)} ({format_failures(failures)}). Check `url` and the "
                "network. Any earlier version is kept, and a run without --refresh uses it"
            )
        sha256 = compute_checksum(staged_path) or ""
        if (latest := find_snapshot(url, root)) and latest.sha256 == sha256:
            return latest
        snapshot = Snapshot(_get_path(url, root, sha256), sha256, fetched)
        snapshot.path.parent.mkdir(exist_ok=True)
        staged_path.replace(snapshot.path)
        history = [*_read_history(url, root), {"sha256": sha256, "fetched": fetched}]
        staged_path.write_text(json.dumps(history, indent=1))
        staged_path.replace(directory / HISTORY_FILE)
    return snapshot


def _get_directory(url: str, root: Path) -> Path:
    return root / SNAPSHOT_DIRECTORY / hashlib.sha256(redact_url(url).encode()).hexdigest()[:DIGEST_LENGTH]


def _get_path(url: str, root: Path, sha256: str) -> Path:
    # The name is kept, because its suffix gives the format and its stem may name the measure.
    name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(url).path.rpartition("/")[2])).strip(".")
    return _get_directory(url, root) / sha256[:DIGEST_LENGTH] / (name[-MAX_NAME_LENGTH:] or "data")


def _read_history(url: str, root: Path) -> list[dict[str, str]]:
    path = _get_directory(url, root) / HISTORY_FILE
    try:
        return json.loads(path.read_bytes()) if path.exists() else []
    except ValueError:
        raise DownloadError(f"{path} is damaged. Delete it, and run again") from None
