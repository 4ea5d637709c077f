"""URLs whose content changes, served on the loopback interface, and awkward environments for a run."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from epicurves.core.errors import InputError
from epicurves.io.catalogue import Source
from epicurves.io.download import fetch_source
from epicurves.io.snapshots import fetch_snapshot, find_snapshot
from epicurves.pipeline.study import read_study

COMMAND = [sys.executable, "-c", "from epicurves.pipeline.cli import main; main()"]


def format_counts(day_count):
    rows = (f"Alder,2023-01-{day:02},{10 + day * 5 % 7}\n" for day in range(1, day_count + 1))
    return "".join(["region,date,cases\n", *rows]).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.send_response(200 if self.server.content else 404)
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.delenv("EPICURVES_MIRROR", raising=False)
    monkeypatch.setenv("EPICURVES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.request_count = format_counts(20), 0
        server.url = f"http://user:secret@127.0.0.1:{server.server_port}/cases.csv?token=secret"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_command(directory, *arguments, **environment):
    return subprocess.run(
        [*COMMAND, *arguments], cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )


def test_refresh_reruns_only_what_depends_on_a_changed_url(server, tmp_path):
    (tmp_path / "local.csv").write_bytes(format_counts(20))
    study = {
        "datasets": {"live": {"counts": {"url": server.url}}, "local": {"counts": "local.csv"}},
        "analyses": {"overview": {"method": "describe", "dataset": "live"}},
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    results = tmp_path / "results/study"
    assert run_command(tmp_path, "run", "study.yaml").returncode == 0
    local_inode = (results / "datasets/local/panel.parquet").stat().st_ino
    assert "Nothing to be done" in run_command(tmp_path, "run", "study.yaml", "--refresh").stdout

    server.content = format_counts(27)
    assert "Nothing to be done" in run_command(tmp_path, "run", "study.yaml").stdout
    assert server.request_count == 2
    assert run_command(tmp_path, "run", "study.yaml", "--refresh").returncode == 0
    provenance = json.loads((results / "provenance.json").read_text())
    (url,) = provenance["fetched"]
    assert provenance["inputs"] == {url: hashlib.sha256(server.content).hexdigest()}
    assert (results / "datasets/local/panel.parquet").stat().st_ino == local_inode
    assert len(list(results.glob("downloads/current/*/*/cases.csv"))) == 2
    assert "secret" not in (results / "report.html").read_text() + json.dumps(provenance)


def test_a_failed_request_keeps_the_earlier_version(server, tmp_path):
    snapshot = fetch_snapshot(server.url, tmp_path)
    server.content = b""
    with pytest.raises(InputError, match="HTTP 404") as caught:
        fetch_snapshot(server.url, tmp_path)
    assert "secret" not in str(caught.value)
    assert find_snapshot(server.url, tmp_path) == snapshot


def test_a_mirrored_version_takes_the_place_of_a_request(server, tmp_path, monkeypatch):
    mirrored = fetch_snapshot(server.url, tmp_path / "mirror")
    monkeypatch.setenv("EPICURVES_MIRROR", str(tmp_path / "mirror"))
    assert fetch_snapshot(server.url, tmp_path / "results").sha256 == mirrored.sha256
    assert server.request_count == 1


def test_a_pinned_source_that_is_gone_names_the_mirror(server):
    server.content = b""
    with pytest.raises(InputError, match=r"removed or changed it\. Set EPICURVES_MIRROR"):
        fetch_source(Source("cases.csv", "0" * 64, (server.url,), "", ""))


def test_braces_in_a_path_and_an_unwritable_home(tmp_path):
    (tmp_path / "{x}.csv").write_bytes(format_counts(20))
    (tmp_path / "study.yaml").write_text("datasets: {data: {counts: '{x}.csv'}}")
    # Unlike permissions, a file in place of the directory stops the superuser too.
    home = str(tmp_path / "study.yaml")
    result = run_command(tmp_path, "run", "study.yaml", "--out", "{y}", HOME=home, XDG_CACHE_HOME="")
    assert result.returncode == 0, result.stderr


def test_an_interrupt_before_the_first_job_is_one_line(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as silent_server:
        url = f"http://127.0.0.1:{silent_server.server_port}/cases.csv"
        (tmp_path / "study.yaml").write_text(json.dumps({"datasets": {"data": {"counts": {"url": url}}}}))
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        process = subprocess.Popen(
            [*COMMAND, "run", "study.yaml"], cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
        )
        with silent_server.socket.accept()[0]:
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
    assert errors == "Error: the run was interrupted. Repeat the command to resume it\n"


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)),
        "a: &a [*a]",
        "a: " + "[" * 1000 + "]" * 1000,
    ],
    ids=["nested", "recursive", "deep"],
)
def test_a_study_that_expands_without_bound_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"over the limit|nesting depth"):
        read_study(tmp_path / "study.yaml", text)
