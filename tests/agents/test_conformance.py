"""The official MCP conformance runner against the daemon's `/mcp`."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from filelock import FileLock

from tests.support.agents import node_modules
from tests.support.rig import need
from tests.support.user import REAL_ENVIRONMENT

pytestmark = pytest.mark.timeout(900)  # the first run installs Node and the runner

RUNNER = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
NODE_VARIABLE = "CONFORMANCE_NODE"  # the path of a Node 22 or later
# Those that suit any server. The others need the runner's own example tools.
SCENARIOS = (
    "server-initialize",
    "server-session-lifecycle",
    "ping",
    "tools-list",
    "resources-list",
    "dns-rebinding-protection",
    "http-header-validation",
    "server-sse-multiple-streams",
)


class AddsToken(BaseHTTPRequestHandler):
    """The runner sends no token. Every other header, Host too, reaches the daemon as it came."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.closing(http.client.HTTPConnection(self.server.target)) as upstream:
            upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in self.headers.items():
                upstream.putheader(name, value)
            upstream.putheader("Authorization", f"Bearer {self.server.token}")
            upstream.endheaders(body)
            response = upstream.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                while piece := response.read1():
                    self.wfile.write(piece)

    do_GET = do_POST = do_DELETE = relay


@pytest.fixture(scope="module")
def url(shared):
    with ThreadingHTTPServer(("127.0.0.1", 0), AddsToken) as proxy:
        proxy.target, proxy.token = urlsplit(shared.url).netloc, shared.token("persona")
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/mcp"
        proxy.shutdown()


@pytest.fixture(scope="module")
def node():
    if given := os.environ.get(NODE_VARIABLE):
        return given
    folder = Path(sys.prefix, "node22")
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "bin/node").exists():
            need(f"micromamba, or a Node 22 in {NODE_VARIABLE}", shutil.which("micromamba"))
            options = ["--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge"]
            subprocess.run(
                ["micromamba", "create", *options, "nodejs=22"], env=REAL_ENVIRONMENT, check=True
            )
    return folder / "bin/node"


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_daemon_passes(scenario, url, node, tmp_path):
    runner = node_modules("conformance", RUNNER) / ".bin/conformance"
    done = subprocess.run(
        [node, runner, "server", "--url", url, "--scenario", scenario, "--output-dir", tmp_path],
        env={"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (results,) = tmp_path.rglob("checks.json")
    statuses = {check["status"] for check in json.loads(results.read_text())}
    # The runner also exits with 0 when it has skipped everything, or only warns.
    assert "SUCCESS" in statuses and not statuses & {"FAILURE", "WARNING"}, done.stdout
