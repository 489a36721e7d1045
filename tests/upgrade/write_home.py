"""Writes the home that the upgrade tests open. Run it with a release's own checkout and Python:

cd RELEASE && PYTHONPATH=. .venv/bin/python THIS_FILE 248312b.tar.xz
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from persona_tasks.runner.control import has_live_runner
from tests.features.webhook.test_notices import point_at
from tests.support.learning import ALWAYS, Project
from tests.support.rig import Rig, eventually

REQUEST = {"sessionId": "chat", "callId": "call-1", "workspace": "/"}
CLOSED_PORT = 9


def fill(rig):
    """Returns what a later release must find again."""
    point_at(rig, CLOSED_PORT)  # so that notices stay pending
    asked = rig.delegate("echo the quokka report", REQUEST, doneWhen="It is printed.")
    writing = "print('kept', file=open('notes', 'w'), flush=True); say('First.')"
    agent = rig.run(writing, "acp", workspace=None)
    failed = rig.run("echo broken >&2; exit 1", workspace=None)
    forgotten = rig.run("echo gone", workspace=None)["taskId"]
    rig.forget(forgotten)
    project = Project(rig, asked)
    facts = {
        "asked": asked["taskId"],
        "agent": agent["taskId"],
        "failed": failed["taskId"],
        "forgotten": forgotten,
        "record": rig.retain(asked)["recordId"],
        "lesson": project.accepted("Feed the quokka.", scope="global", **ALWAYS),
        "signals": [each["signalId"] for each in rig.call("signals.list")["items"]],
    }
    rig.search("quokka")
    settings = rig.home.config.read_text()
    rig.home.config.unlink()  # it names this checkout's programs
    rig.call("archive.backup", path=str(rig.folder / "backup.tar"))
    rig.home.config.write_text(settings)
    waiting = "echo early; until [ -e go ]; do sleep 0.05; done; echo late"
    facts["uncollected"] = rig.start(waiting, workspace=None)
    rig.wait_for_event(facts["uncollected"], "early")
    rig.stop(keep_workers=True)
    (rig.home.scratch / facts["uncollected"] / "go").touch()
    eventually(lambda: not has_live_runner(rig.home))
    return facts


def without_settings(member):
    return None if Path(member.name).name in ("config.toml", "daemon.log", "reserve") else member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        (rig.folder / "facts.json").write_text(json.dumps(fill(rig)))
        with tarfile.open(sys.argv[1], "w:xz") as tar:
            for name in ("home", "backup.tar", "facts.json"):
                tar.add(rig.folder / name, name, filter=without_settings)
