"""What saves a persona a call: reports on cards, documents by name, clamping and attachments."""

import contextlib
import json

import pytest

from tests.support.rig import Rig, caller, refused
from tests.support.scan import files_holding

ECHO = {"echo": {"driver": "command", "command": ["cat"]}}
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(scope="module")
def daemon(shared):
    shared.configure(ECHO)
    return shared


def created(rig, prompt, **more):
    return rig.tool(caller("chat"), action="create", prompt=prompt, waitSeconds=50, **more)


def test_a_card_has_as_much_of_its_report_as_was_asked_for(daemon):
    card = created(daemon, f"printf '项目 {TOKEN}'", reportChars=100)
    assert card["report"]["complete"] is True and card["report"]["text"].startswith("项目 ")
    assert TOKEN not in json.dumps(card)
    (part,) = daemon.tool(action="wait", taskIds=[card["taskId"]], reportChars=2)["items"]
    assert part["report"] == {"text": "项目", "complete": False, "nextOffset": 2}
    assert "report" not in daemon.tool(action="wait", taskIds=[card["taskId"]])["items"][0]
    assert "report" not in created(daemon, "echo partial; exit 1", reportChars=100)


def test_reports_give_way_before_cards_do(daemon):
    cards = [created(daemon, f"yes {n} | head -n 9000") for n in range(3)]
    task_ids = [card["taskId"] for card in cards]
    waited = daemon.tool(action="wait", taskIds=task_ids, all=True, reportChars=10**6)
    assert len(json.dumps(waited, separators=(",", ":"))) <= 10_000
    assert [card["taskId"] for card in waited["items"]] == task_ids
    report = waited["items"][0]["report"]
    rest = daemon.tool(action="read", taskId=task_ids[0], offset=report["nextOffset"], maxChars=4)
    assert len(report["text"]) > 500
    assert daemon.report(cards[0]).startswith(report["text"] + rest["text"])


def test_a_repeat_may_ask_for_more_of_the_report(daemon):
    call = caller("chat")
    first = daemon.tool(call, action="create", prompt="echo once", waitSeconds=50)
    again = daemon.tool(call, action="create", prompt="echo once", reportChars=50)
    assert (again["taskId"], again["report"]["text"]) == (first["taskId"], "once\n")


def test_documents_are_read_by_name(daemon):
    card = created(daemon, "echo new > file; echo done", isolate=True, check="echo judged")

    def text(**name):
        return daemon.tool(action="read", taskId=card["taskId"], **name)["text"]

    assert text() == text(documentId="report") == "done\n"
    assert "+new" in text(documentId="patch") and "judged" in text(documentId="check")
    assert text(documentId="transcript") == daemon.transcript(card)
    with refused("TASK_INVALID", "report, patch"):
        text(documentId="diff")
    with refused("TASK_DOCUMENT_NOT_FOUND", "failed and has no report", "transcript"):
        daemon.tool(action="read", taskId=created(daemon, "echo no; exit 1")["taskId"])


def test_waiting_for_all_ends_with_the_last_or_with_a_question(daemon):
    quick = created(daemon, "true")["taskId"]
    slow = daemon.start("until [ -e go ]; do sleep 0.05; done")
    both = {"action": "wait", "taskIds": [quick, slow], "all": True}
    early = daemon.tool(**both, waitSeconds=0.2)
    assert (early["timedOut"], early["pendingTaskIds"], len(early["items"])) == (True, [slow], 1)
    asking = daemon.start("question('Name?', a={'type': 'string'})", "acp")
    asked = daemon.tool(**both | {"taskIds": [slow, asking]})
    assert (asked["timedOut"], asked["items"][0]["attention"]["kind"]) == (False, "question")
    daemon.call("tasks.cancel", taskId=asking)
    (daemon.workspace / "go").touch()
    late = daemon.tool(**both)
    assert (late["timedOut"], late["pendingTaskIds"], len(late["items"])) == (False, [], 2)


def test_what_is_too_large_is_clamped(daemon):
    card = daemon.tool(action="create", prompt="seq 9", title="题" * 500, waitSeconds="600")
    assert (card["status"], card["title"]) == ("completed", "题" * 127 + "…")
    assert daemon.tool(action="read", taskId=card["taskId"], maxChars=10**6)["complete"] is True
    assert daemon.tool(action="list", limit=500)["items"]
    assert daemon.tool(action="status", taskId=card["taskId"], documentLimit=99)["documents"]


def test_attachments_reach_the_worker_and_go_with_their_source(daemon):
    earlier = created(daemon, "echo 'the quokka' 'report'")
    long = "中文 line\r\n" * 4000
    (daemon.workspace / "notes.txt").write_bytes(b"\xef\xbb\xbf" + long.encode())
    given = ["notes.txt", f"{earlier['taskId']}/report"]
    card = created(daemon, "Read these.", worker="echo", attachments=given)
    assert daemon.report(card).rstrip() == (
        f'Read these.\n\n<attachment name="notes.txt">\n{long}\n</attachment>\n\n'
        f'<attachment name="{given[1]}">\nthe quokka report\n\n</attachment>'
    )
    files = daemon.call("tasks.files", taskId=card["taskId"])["items"]
    assert [each["sourcePath"] for each in files if each["kind"] == "attachment"] == given
    assert card["taskId"] in daemon.forget(earlier["taskId"])["revokedTaskIds"]
    assert files_holding("quokka report", daemon.home.path) == []


def test_an_attachment_shows_a_worker_no_token_that_a_read_would_mask(daemon):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
    lines = ["-----BEGIN PRIVATE KEY-----", body, "-----END PRIVATE KEY-----"]
    (daemon.workspace / "printed").write_text("\n".join([*lines, TOKEN, ""]))
    source = created(daemon, "cat printed")["taskId"]
    line = daemon.call("tasks.events", taskId=source)["items"][1]
    assert line["text"] == body
    given = [f"{source}/{line['documentId']}", source, "printed"]
    told = daemon.report(created(daemon, "Read it.", worker="echo", attachments=given))
    assert told.count("<attachment") == 3 and body not in told and TOKEN not in told


def test_attachments_are_searched_exported_and_backed_up(daemon, tmp_path):
    (daemon.workspace / "log").write_text("# a dunnart")
    card = created(daemon, "Read it.", worker="echo", attachments=["log"])
    assert daemon.search("dunnart", kind="attachment")[0]["taskId"] == card["taskId"]

    def exported(form):
        return daemon.cli("export", card["taskId"], "--format", form, "-o", "-").stdout

    assert "# Attachment: log\n\n> # a dunnart" in exported("markdown")
    assert json.loads(exported("atif"))["steps"][0]["message"] == daemon.report(card).rstrip()
    daemon.cli("export", card["taskId"], "-o", tmp_path / "out")
    assert (tmp_path / "out/attachments/1.txt").read_text() == "# a dunnart"
    daemon.cli("backup", tmp_path / "backup")
    with contextlib.closing(Rig(tmp_path / "restored")) as restored:
        restored.cli("restore", tmp_path / "backup")
        assert restored.search("dunnart", kind="attachment")


def test_an_unfit_attachment_is_refused_and_makes_no_task(daemon):
    (daemon.folder / "outside").write_text("private")
    (daemon.workspace / "link").symlink_to(daemon.folder / "outside")
    (daemon.workspace / "binary").write_bytes(b"\xff\x00")
    (daemon.workspace / "half").write_bytes(b"x" * 300_000)
    before = daemon.statuses()
    for given, code, words in [
        (["../outside"], "TASK_ARTIFACT_PATH", "outside your workspace"),
        (["link"], "TASK_ARTIFACT_PATH", "outside your workspace"),
        (["missing"], "TASK_ARTIFACT_PATH", "No such file"),
        (["binary"], "TASK_MATERIAL_BINARY", "not UTF-8"),
        (["half", "half"], "TASK_INVALID", "Attachment 2: Attachments may hold 512 KiB"),
        ([f"task-{'0' * 32}"], "TASK_NOT_FOUND", "no task"),
    ]:
        with refused(code, words):
            created(daemon, "true", attachments=given)
    with refused("TASK_ARTIFACT_PATH", "archive's own"):
        daemon.start("true", attachments=[str(daemon.home.config)])
    assert daemon.statuses() == before


def test_a_persona_attaches_no_credentials_and_keys_are_redacted(rig, monkeypatch):
    monkeypatch.setenv("HOME", str(user := rig.folder / "user"))
    (user / ".ssh").mkdir(parents=True)
    (user / ".ssh/id").write_text("private")
    (user / "log").write_text("key sk-very-secret-value-123")
    rig.configure(ECHO, allowed_workspaces=[str(user)])
    rig.home.keys.write_text("SOME_API_KEY=sk-very-secret-value-123\n")
    with refused("TASK_ARTIFACT_PATH", "credentials"):
        created(rig, "x", worker="echo", attachments=["~/.ssh/id"])
    assert created(rig, "x", worker="echo", attachments=["~/log"])["redactions"] == 1
    for secret in ("sk-very-secret-value-123", TOKEN):
        title = f"{'x' * (128 - len(secret))} {secret} is cut at its last letters."
        assert secret[:-4] not in created(rig, "true", title=title)["title"]
    assert files_holding("very-secret-value", rig.home.packs) == []
