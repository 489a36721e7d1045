"""The suite that every driver passes. DSH is real; its model is scripted."""

import contextlib
import json

import pytest

from tests.support.model import script, shell
from tests.support.rig import Rig, dsh_worker, eventually, need_dsh

REPORT = "完成 😀 done"
MARK = "busy-mark"

# For each driver: the worker and prompt of a task that finishes, and of one that never does.
JOBS = {
    "acp": (
        ("acp", f"say('First.'); think('Hm.'); tool('look', 'seen'); say({REPORT!r})"),
        ("acp", f"say({MARK!r}); until_cancelled()"),
    ),
    "command": (
        ("sh", f"echo noise >&2; printf '{REPORT}'"),
        ("sh", f"echo {MARK}; sleep 600"),
    ),
    "dsh": (
        ("dsh", script(shell("echo seen"), {"text": REPORT})),
        ("dsh", script(shell("echo busy-''mark"), shell("sleep 600"))),
    ),
    "fixture": (("recorded", "Play it."), ("slow", "Play it.")),
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("drivers")
    recording = folder / "recorded.jsonl"
    recording.write_text(f"{MARK}\n{json.dumps({'type': 'result', 'result': REPORT})}\n")
    recorded = {"driver": "fixture", "path": str(recording)}
    with contextlib.closing(Rig(folder)) as made:
        slow = recorded | {"delay_seconds": 600}
        made.configure({"dsh": dsh_worker(model, folder), "recorded": recorded, "slow": slow})
        yield made


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.long] * (name == "dsh")) for name in JOBS]
)
def jobs(request):
    if request.param == "dsh":
        need_dsh()
    return JOBS[request.param]


def start_busy(rig, jobs, **more):
    worker, prompt = jobs[1]
    task_id = rig.start(prompt, worker, **more)
    eventually(lambda: any(MARK in event["text"] for event in rig.events(task_id, "stdout")))
    return task_id


def test_a_finished_task_has_its_prompt_events_report_and_transcript(rig, jobs):
    worker, prompt = jobs[0]
    card = rig.run(prompt, worker)
    assert (card["status"], card["stopReason"]) == ("completed", "end_turn")
    assert card["capture"]["complete"]
    assert rig.content(card, card["capture"]["promptDocumentId"]).decode() == prompt
    assert rig.report(card) == card["summary"]["text"] == REPORT
    assert REPORT in rig.transcript(card)
    seqs = [event["seq"] for event in rig.events(card["taskId"])]
    assert seqs == list(range(1, card["capture"]["afterSeq"] + 1)) != []
    assert rig.processes(card["taskId"]) == []


def test_a_task_outlives_the_daemon_and_can_then_be_cancelled(rig, jobs):
    task_id = start_busy(rig, jobs)
    before = rig.events(task_id)
    rig.kill_daemon()
    assert rig.card(task_id)["status"] == "running"
    rig.call("tasks.cancel", taskId=task_id)
    card = rig.client.wait(task_id)
    assert (card["status"], card["resultDocumentId"]) == ("cancelled", None)
    assert card["capture"]["complete"]
    assert rig.events(task_id)[: len(before)] == before
    assert rig.processes(task_id) == []


def test_a_deadline_is_a_named_failure(rig, jobs):
    worker, prompt = jobs[1]
    card = rig.run(prompt, worker, timeoutSeconds=2)
    assert (card["status"], card["stopReason"]) == ("failed", "timeout")
    assert card["resultDocumentId"] is None
    assert rig.processes(card["taskId"]) == []
