"""What a worker, the daemon and a host's server need of the user's environment."""

import _ctypes
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.rig import WORKERS, refused

# Like a Python whose own libraries are not where the system looks.
NEEDY = """
import ctypes, os
try:
    ctypes.CDLL("libneeded.so")
except OSError as error:
    print(error, file=os.sys.stderr, flush=True)
    os._exit(127)
"""


def shell_of(rig, **more):
    return {"PATH": os.defpath, "HOME": str(rig.folder), **more}


def test_an_offices_proxy_and_authority_reach_the_worker(rig):
    rig.home.keys.write_text("NODE_EXTRA_CA_CERTS=/office.pem\nOTHER_KEY=withheld\n")
    given = {"HTTPS_PROXY": "http://127.0.0.1:9", "no_proxy": ".corp", "SSL_CERT_DIR": "/certs"}
    seen = rig.cli("run", "--wait", "env", env=shell_of(rig, **given)).stdout.splitlines()
    wanted = given | {"NODE_EXTRA_CA_CERTS": "/office.pem"}
    assert {f"{name}={value}" for name, value in wanted.items()} <= set(seen)
    assert "OTHER_KEY=withheld" not in seen


@pytest.fixture
def needy(rig):
    if sys.platform != "linux" or not hasattr(_ctypes, "__file__"):
        pytest.skip("needs a shared library to copy, on Linux")
    (folder := rig.folder / "libraries").mkdir()
    shutil.copy(_ctypes.__file__, folder / "libneeded.so")
    (folder / "sitecustomize.py").write_text(NEEDY)
    return shell_of(rig, PYTHONPATH=str(folder), LD_LIBRARY_PATH=str(folder))


@pytest.mark.long
def test_a_python_that_needs_a_library_path_runs_daemon_runner_and_mcp_server(rig, needy):
    assert rig.cli("run", "--wait", "echo $LD_LIBRARY_PATH", env=needy).stdout.endswith(
        "libraries\n"
    )
    for _ in range(2):
        rig.cli("connect", "codex", "--hooks", env=needy)
    hooks = (rig.folder / ".codex/hooks.json").read_text()
    assert hooks.count("LD_LIBRARY_PATH") == hooks.count('"type": "command"') == 4
    assert "Connected" in rig.cli("doctor", env=needy).stdout
    settings = tomllib.loads((rig.folder / ".codex/config.toml").read_text())
    server = settings["mcp_servers"]["persona-tasks"]
    del needy["LD_LIBRARY_PATH"]  # as the host withholds it
    subprocess.run([server["command"], *server["args"]], env=needy, input=b"", check=True)


def test_doctor_says_why_a_daemon_could_not_start(rig):
    (rig.folder / "sitecustomize.py").write_text("import os\nos.getenv('OWN') or os._exit(9)")
    done = rig.cli("doctor", check=False, env=shell_of(rig, PYTHONPATH=str(rig.folder), OWN="1"))
    assert "It cannot start by itself (exit code 9)" in " ".join(done.stdout.split())


def test_a_receipt_names_history_that_a_workers_settings_put_elsewhere(rig):
    shared = ("CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME", "CODEX_SQLITE_HOME", "APP_SERVER_LOGS")
    names = (*shared, "JAVA_HOME", "SSL_CERT_DIR", "MODEL")
    workers = {name: WORKERS["acp"] | {"env": {name: str(rig.folder)}} for name in names}
    rig.configure(workers)
    tasks = {name: rig.start("say('Done.')", name) for name in names}
    for task_id in tasks.values():
        rig.client.wait(task_id)
    with refused("TASK_RESUME_UNAVAILABLE", "shared folder"):
        rig.start("say('More.')", "CLAUDE_CONFIG_DIR", afterTaskId=tasks["CLAUDE_CONFIG_DIR"])
    rig.configure()  # the workers are gone, and what they wrote is not
    rig.stop()
    told = [name for name in names if "worker_history" in rig.forget(tasks[name])["outOfReach"]]
    assert told == list(shared)
