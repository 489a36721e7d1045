"""A home and a backup that each released format's commit wrote, with write_home.py, open whole."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.features.webhook.test_notices import news, receiver  # noqa: F401
from tests.support.rig import Rig, refused
from tests.support.scan import files_holding
from tests.upgrade.write_home import REQUEST


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def old(request, rig):
    subprocess.run(["tar", "--no-same-owner", "-xf", request.param], cwd=rig.folder, check=True)
    return SimpleNamespace(**json.loads((rig.folder / "facts.json").read_text()))


def assert_whole(rig, old):
    assert rig.report(rig.card(old.asked)) == "the quokka report\n"
    assert "broken" in rig.transcript(rig.card(old.failed))
    assert old.asked in {hit["taskId"] for hit in rig.search("quokka")}
    lesson = rig.call("lessons.get", lessonId=old.lesson)
    assert (lesson["statement"], lesson["caveats"]) == ("Feed the quokka.", [])
    assert set(old.signals) <= {each["signalId"] for each in rig.call("signals.list")["items"]}
    assert rig.call("signals.list", taskId=old.failed)["items"]
    assert rig.cli("cat", old.asked[5:13]).stdout == "the quokka report\n"
    with rig.http() as owner:
        for path in ("/", "/inbox", "/health", f"/tasks/{old.failed}"):
            assert owner.get(path).status_code == 200, path
    assert old.record in json.dumps(rig.call("excerpts.list"))
    assert rig.statuses()[old.forgotten] == "revoked"
    counted = {
        each["name"]: each["tasks"] for each in rig.call("usage.report", days=3660)["byWorker"]
    }
    assert counted[rig.card(old.agent)["worker"]] == 1
    rig.cli("verify")


def test_a_released_home_opens_whole_and_its_work_goes_on(rig, old, receiver):  # noqa: F811
    rig.home.config.write_text(f"resume_days = 36500\n{rig.home.config.read_text()}")
    assert_whole(rig, old)
    assert rig.report(rig.client.wait(old.uncollected)) == "early\nlate\n"
    wanted = news(old.asked, "completed")
    assert any(receiver.calls.get(timeout=60)[1] == wanted for _ in range(5))

    asking = {"action": "create", "prompt": "echo the quokka report", "doneWhen": "It is printed."}
    assert rig.tool(REQUEST, **asking)["taskId"] == old.asked
    with refused("TASK_REQUEST_CONFLICT"):
        rig.tool(REQUEST, **asking, critical=True)
    second = rig.run("say(open('notes').read())", None, workspace=None, afterTaskId=old.agent)
    assert rig.report(second) == "kept\n"

    rig.forget(old.asked, includeExposed=True)
    assert files_holding("quokka", rig.home.path) == []


def test_a_released_backup_restores_whole(rig, old):
    restored = Rig(rig.folder / "restored")
    try:
        restored.cli("restore", rig.folder / "backup.tar")
        assert_whole(restored, old)
    finally:
        restored.close()
