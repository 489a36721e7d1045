"""A real MCP client, daemon and DeepSeek Harness. Only the language model is scripted."""

import json
import shutil

import pytest

from tests.support.model import script, shell
from tests.support.rig import dsh_worker, eventually, need_dsh, refused
from tests.support.steering_cases import tokens


@pytest.fixture
def rig(rig, model):
    need_dsh()
    rig.configure({"dsh": dsh_worker(model, rig.folder)}, default_worker="dsh")
    return rig


@pytest.mark.long
def test_a_delegation_reads_back_after_its_workspace_and_dsh_home_are_gone(rig):
    report = "写好了 result.txt。" * 900
    prompt = script(shell("echo answer-$((6*7)) | tee result.txt"), {"text": report})
    with rig.persona() as persona:
        card = persona.wait(persona("create", prompt=prompt)["taskId"])
        task_id = card["taskId"]
        assert (card["status"], card["capture"]["complete"]) == ("completed", True)
        assert tokens(card) == {"inputTokens": 200, "outputTokens": 40}
        file_id = persona("archive_file", taskId=task_id, path="result.txt")["document"][
            "documentId"
        ]

        def read_everything():
            documents, offset = [], 0
            while offset is not None:
                page = persona("status", taskId=task_id, documentOffset=offset, documentLimit=20)
                documents, offset = documents + page["documents"], page["nextDocumentOffset"]
            return {
                each["documentId"]: (
                    each.get("channel"),
                    persona.read_all(task_id, each["documentId"]),
                )
                for each in documents
            }

        before = read_everything()
        assert before[card["resultDocumentId"]][1] == report
        assert before[file_id][1] == "answer-42\n"
        assert {channel for channel, text in before.values() if "answer-42" in text} == {
            "stdout",
            "native",
            None,
        }
        assert json.loads(before[card["structuredResultDocumentId"]][1])["type"] == "turn/end"

        rig.stop()
        shutil.rmtree(rig.home.runs / task_id / "worker/home/dsh")
        shutil.rmtree(rig.workspace)
        assert read_everything() == before
    rig.workspace.mkdir()


@pytest.mark.long
def test_with_only_its_own_sandbox_it_is_contained_and_its_spills_stay_in_its_folder(rig, model):
    rig.configure(
        {"dsh": dsh_worker(model, rig.folder, sandbox=False, approval_timeout_seconds=0.1)}
    )
    escape = shell("touch escaped", sandbox_permissions="danger-full-access", justification="Why")
    model.requests.clear()
    pause = shell("mktemp > temp; while [ ! -e go ]; do sleep 0.1; done")
    task_id = rig.start(script(escape, shell("seq 100000"), pause, {"text": "Done."}), "dsh")
    eventually((rig.workspace / "temp").exists)
    spills = list((rig.home.runs / task_id / "worker/tmp").glob("dsh-*/**/*"))
    (rig.workspace / "go").touch()
    card = rig.client.wait(task_id)
    assert card["status"] == "completed"
    assert not (rig.workspace / "escaped").exists()
    assert b"denied" in rig.lines(card, "runner")[1]
    assert spills and not any(spill.exists() for spill in spills)
    assert "/tmp." in (rig.workspace / "temp").read_text()
    offered = {tool["name"] for request in model.requests for tool in request.get("tools", [])}
    assert "bash" in offered and not any("agent" in name or "goal" in name for name in offered)
    assert not any(key.startswith("dsh") for request in model.requests for key in request)


def test_a_missing_key_is_named_before_a_task_is_queued(rig, model):
    worker = dsh_worker(model, rig.folder)
    no_key = worker | {"env": {"DEEPSEEK_BASE_URL": model.url}}
    rig.configure({"no-key": no_key})
    with refused("TASK_HOST_UNAVAILABLE", "DEEPSEEK_API_KEY"):
        rig.start("x", "no-key")
    assert rig.call("tasks.list")["total"] == 0
