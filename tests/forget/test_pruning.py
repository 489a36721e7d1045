"""Pruning frees a task's space, and keeps its receipt, its edges and what is cited."""

import json
import os

import pytest

from tests.support.history import Claude, imported, outcomes, run_import
from tests.support.rig import caller, eventually, ref, refused
from tests.support.scan import files_holding

CANARY = "canary7f3a90"
TOKEN = "ghp_" + "a1B2" * 9


def prune(rig, **more):
    return rig.call("prune.commit", olderThan="0s", **more)


def examined(rig):
    """Learning reads each ended task, which is spared until then."""
    eventually(lambda: rig.call("prune.preview", olderThan="0s")["spared"] == 0)


def test_a_pruned_task_leaves_only_a_receipt_that_stops_a_repeat_and_leads_a_forget(rig):
    asking = caller("s", "m", callId="c", workspace="/")
    card = rig.delegate(f"echo {CANARY} | tee file", asking)
    later = rig.delegate("true", caller("s", "m", callId="d"), worker="acp")
    assert rig.search(CANARY)
    examined(rig)
    assert "no task to prune" in rig.cli("prune", "--older-than", "1d").stdout
    declined = rig.cli("prune", "--older-than", "0s", input="n\n", check=False)
    assert "To prune: 2 tasks" in declined.stdout
    done = rig.cli("prune", "--older-than", "0s", "--worker", "sh", "--json", input="y\n")
    assert json.loads(done.stdout[done.stdout.index("{") :])["tasks"] == 1
    assert rig.search(CANARY) == files_holding(CANARY, rig.home.path) == []
    assert [path.name for path in rig.home.path.rglob(f"{card['taskId']}*")] == []
    assert rig.tool()["usage"] == {"tasks": 1, "bytes": rig.card(later["taskId"])["usedBytes"]}
    rig.stop()
    again = rig.tool(asking, action="create", prompt=f"echo {CANARY} | tee file")
    assert (again["taskId"], again["status"], again["duplicate"]) == (
        card["taskId"],
        "pruned",
        True,
    )
    with refused("TASK_PRUNED"):
        rig.report(card)
    assert rig.cli("verify").returncode == 0
    assert rig.forget(sourceRefs=[ref("s", "m")])["revokedTaskCount"] == 2
    assert set(rig.statuses().values()) == {"revoked"}


def test_excerpts_and_cited_ranges_stay_through_a_backup_and_a_salvage_until_a_forget(rig):
    (rig.workspace / "text").write_text(f"{CANARY} 项目 keep {TOKEN} {CANARY} cite this {CANARY}")
    card = rig.run("cat text")
    where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
    rig.retain(card, offset=13, maxChars=20)  # it ends within the token
    cited = where | {"from": 75, "to": 84}
    lesson = rig.learn("propose", kind="decision", title="T", statement="S", evidence=[cited])

    def kept():
        (evidence,) = rig.call("lessons.get", lessonId=lesson["lessonId"])["evidence"]
        (excerpt,) = rig.call("excerpts.list")["items"]
        return evidence["integrity"], evidence["quote"], excerpt

    before = kept()
    assert (*before[:2], before[2]["text"]) == ("intact", "cite this", "项目 keep " + "*" * 12)
    examined(rig)
    assert prune(rig)["tasks"] == 1
    assert (kept(), files_holding(CANARY, rig.home.path)) == (before, [])
    assert rig.tool(action="read", offset=80, **where)["text"] == "this"
    address = f"/tasks/{card['taskId']}/documents/{card['resultDocumentId']}?from=75&to=84"
    assert "cite this" in rig.http().get(address).text
    with refused("TASK_PRUNED"):
        rig.tool(action="read", **where)
    rig.cli("backup", rig.folder / "backup")
    rig.stop()
    rig.cli("restore", rig.folder / "backup", "--replace")
    rig.cli("verify", "--salvage")
    assert (kept(), rig.statuses()) == (before, {card["taskId"]: "pruned"})
    assert rig.forget(card["taskId"])["erasedLessonIds"] == [lesson["lessonId"]]
    assert (os.listdir(rig.home.packs), rig.tool()["usage"]["bytes"]) == ([], 0)


def test_it_spares_a_pending_patch_what_that_builds_on_and_what_runs(rig):
    first = rig.run("echo a > a", isolate=True)
    second = rig.run("echo b > b", fromTaskId=first["taskId"])
    rig.call("tasks.apply", taskId=first["taskId"])
    running, plain = rig.start("sleep 600"), rig.run("exit 1")
    eventually(lambda: rig.call("prune.preview", olderThan="0s")["tasks"] == 1)
    assert prune(rig, status="completed") == {"tasks": 0, "freedBytes": 0, "spared": 2}
    assert prune(rig, project=str(rig.folder))["tasks"] == 0
    assert prune(rig, project=str(rig.workspace))["tasks"] == 1
    assert (rig.statuses()[running], rig.statuses()[plain["taskId"]]) == ("running", "pruned")
    rig.call("tasks.apply", taskId=second["taskId"])
    assert (prune(rig)["tasks"], os.listdir(rig.home.runs)) == (2, [running])


@pytest.mark.long
def test_budgets_warn_at_four_fifths_and_pruned_or_forgotten_tasks_take_no_place(rig):
    rig.call("tasks.configureLimits", maxTasks=5)
    cards = [rig.run("true") for _ in range(3)]
    assert "warnings" not in rig.tool()
    rig.run("true")
    (warning,) = rig.tool()["warnings"]
    assert (warning["budget"], warning["used"]) == ("maxTasks", 4)
    assert warning["command"] in rig.http().get("/").text
    rig.run("true")
    with refused("TASK_RECEIPT_CAPACITY", warning["command"]):
        rig.start("true")
    rig.forget(cards[0]["taskId"])
    examined(rig)
    rig.stop()
    assert (
        f"80% of maxTasks is used. Run: {warning['command']}"
        in rig.cli("doctor", check=False).stdout
    )
    assert "Pruned 4 tasks" in rig.cli("prune", "--older-than", "0s", "--yes").stdout
    assert not rig.connection.running_daemon()
    assert rig.tool()["usage"] == {"tasks": 0, "bytes": 0}


def test_keep_days_spares_imports_and_a_pruned_session_is_not_imported_again(rig, tmp_path):
    session = Claude("old").talk("One.", "Two.")
    run_import(rig, session.write(tmp_path / "logs/a.jsonl"))
    task_id = rig.run("spend(0.5); say('A')", "acp")["taskId"]
    examined(rig)
    rig.configure(keep_days=1e-9)
    rig.stop()
    (stray := rig.home.runs / f"task-{'0' * 32}").mkdir()
    os.utime(stray, (0, 0))
    eventually(lambda: rig.statuses() == {task_id: "pruned"})
    assert not stray.exists()
    assert rig.call("usage.report")["total"]["costUsd"] == 0.5
    assert (prune(rig)["tasks"], list(imported(rig))) == (0, ["old"])
    assert prune(rig, origin="import")["tasks"] == 1
    session.talk("Three.").write(tmp_path / "logs/b.jsonl")
    assert outcomes(run_import(rig, tmp_path / "logs")) == {"skipped": 2}


KILL = """
import os
from persona_tasks.{module} import {owner} as owner
owner.{method} = lambda *arguments: os._exit(9)
"""


@pytest.mark.parametrize(
    ("module", "owner", "method"),
    [
        pytest.param("archive.task", "TaskArchive", "prune", marks=pytest.mark.long),
        ("archive.catalogue", "pruning", "finish"),
    ],
)
def test_the_next_daemon_finishes_what_a_kill_cut_short(rig, module, owner, method):
    rig.run(f"echo {CANARY}")
    rig.retain(rig.run(f"echo keep {CANARY}"), maxChars=4)
    examined(rig)
    rig.stop()
    with rig.serving(KILL.format(module=module, owner=owner, method=method)):
        assert rig.cli("prune", "--older-than", "0s", "--yes", check=False).returncode in (0, 1)
    eventually(lambda: rig.tool()["usage"] == {"tasks": 0, "bytes": 4 + 8})
    assert rig.call("excerpts.list")["items"][0]["text"] == "keep"
    assert (files_holding(CANARY, rig.home.path), rig.cli("verify").returncode) == ([], 0)


def test_an_age_without_a_unit_is_refused(shared):
    with refused("TASK_INVALID", "90d"):
        shared.call("prune.preview", olderThan="90")
