import json
import os
import pty
import re
import subprocess

import httpx2
import pytest

from tests.support.rig import PROGRAM, eventually

ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e\r[bold]x"


@pytest.mark.long
def test_the_demo_delegates_and_cleans_up(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [PROGRAM, "demo"], input="", capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    for shown in ("completed", "scripted demo agent", "- [ ] Renew the lease (office.md)"):
        assert shown in done.stdout
    assert re.search("budget.md: failed.*budget.md: completed.*adopted 1", done.stdout, re.S)
    assert list(tmp_path.iterdir()) == []


def test_info_starts_nothing(rig):
    assert json.loads(rig.cli("info", "--json").stdout)["running"] is False
    assert not rig.home.catalogue.exists()
    pid = rig.daemon_pid
    assert json.loads(rig.cli("info", "--json").stdout)["pid"] == pid


def test_everyday_commands(shared):
    started = shared.cli(
        "run", "-", "--worker", "acp", "--json", input="\ufeffsay('he'); say('llo')"
    )
    task_id = json.loads(started.stdout)["taskId"]
    assert "[message] hello\n" in shared.cli("watch", task_id).stdout
    assert shared.cli("cat", task_id).stdout == "hello"
    assert shared.cli("cat", task_id, "prompt").stdout == "say('he'); say('llo')"
    assert "report.md" in shared.cli("show", task_id).stdout
    assert task_id[5:13] in shared.cli("list", "--status", "completed").stdout
    assert json.loads(shared.cli("cancel", task_id, "--json").stdout)["duplicate"] is True
    limits = json.loads(shared.cli("limits", "--max-task-bytes", "128 mib", "--json").stdout)
    assert limits["limits"]["maxTaskBytes"] == 128 * 1024 * 1024


def test_failures_exit_non_zero_with_their_cause(shared):
    assert "code 3" in (failed := shared.cli("run", "--wait", "exit 3", check=False)).stdout
    missing = shared.cli("show", "task-" + "0" * 32, check=False)
    assert missing.stderr.startswith("TASK_NOT_FOUND")
    called = shared.cli("call", "tasks.list", '{"limt": 1}', check=False)
    assert "limit" in json.loads(called.stdout)["message"]
    assert failed.returncode == missing.returncode == called.returncode == 1


def on_a_terminal(rig, *arguments):
    ours, theirs = pty.openpty()
    command = [PROGRAM, "--home", rig.home.path, *arguments]
    subprocess.run(command, stdout=theirs, check=True, env=os.environ | {"NO_COLOR": "1"})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(65_536).decode().replace("\r\n", "\n")


@pytest.mark.parametrize("command", ["list", "show", "watch", "cat", "show --json"])
def test_terminal_escapes_are_spelt_out(shared, command):
    card = shared.run(f"say({ESCAPES!r})", "acp", title=ESCAPES)
    arguments = (
        ["list", "--limit", "1"] if command == "list" else [*command.split(), card["taskId"]]
    )
    shown = on_a_terminal(shared, *arguments, *["--limit", "1"] * command.startswith("show"))
    assert "]0;" in shown
    for harmful in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e", "\r"):
        assert harmful not in shown


def test_replay_keeps_every_line_byte_for_byte(rig):
    message = {"role": "assistant", "content": [{"type": "text", "text": "The report."}]}
    lines = [
        b'\xef\xbb\xbf{"type": "session", "version": 3}\r',
        b"not json \xff",
        json.dumps({"type": "message", "message": message}).encode() + b"\r",
    ]
    files = [rig.folder / f"{number}.jsonl" for number in range(3)]
    for file in files:
        file.write_bytes(b"\n\n".join(lines))
    rig.configure(max_running=1, max_queued=0)
    cards = json.loads(rig.cli("replay", *files, "--json").stdout)["items"]
    assert [card["title"] for card in cards] == [file.name for file in files]
    for card in cards:
        assert (card["origin"], rig.lines(card), rig.report(card)) == (
            "replay",
            lines,
            "The report.",
        )


def test_a_report_past_a_budget_is_printed_all_the_same(rig):
    rig.cli("limits", "--max-document-bytes", "64KiB")
    assert rig.cli("run", "--wait", "seq 20000").stdout.endswith("\n20000\n")


def test_a_named_workspace_is_used_or_refused_and_only_an_accidental_one_replaced(unconfined):
    assert unconfined.cli("run", "--wait", "--workspace", "/", "pwd").stdout.endswith("\n/\n")
    assert "/scratch/" in unconfined.cli("run", "--wait", "pwd", cwd="/").stdout
    inside = unconfined.cli("run", "--workspace", unconfined.home.packs, "pwd", check=False)
    assert inside.stderr.startswith("TASK_WORKSPACE")


def test_a_folder_with_a_name_that_is_not_utf8_is_refused_only_as_a_workspace(shared):
    odd = shared.folder / os.fsdecode(b"caf\xe9")
    odd.mkdir()
    assert "UTF-8" in shared.cli("run", "pwd", cwd=odd, check=False).stderr
    with shared.persona(odd) as persona:
        assert "items" in persona("list")
        refusal = persona.result({"action": "create", "prompt": "pwd"}).structured_content
    assert refusal["code"] == "TASK_WORKSPACE"


def test_replay_warns_of_a_file_that_is_no_transcript(shared):
    (shared.workspace / "notes.txt").write_text("Just notes.\n")
    assert "notes.txt has no report" in shared.cli("replay", "notes.txt").stderr


@pytest.mark.long
def test_the_demo_ends_with_a_page_of_varied_tasks():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAM, "demo", "--page"], **pipes) as demo:
        link = next(line for line in demo.stdout if line.startswith("http://127.0.0.1:"))
        with httpx2.Client(follow_redirects=True, trust_env=False) as web:
            tasks = web.get(link.strip()).url
            eventually(lambda: "status running" in web.get(tasks).text)
            page = web.get(tasks).text
        demo.communicate("\n")
    assert demo.returncode == 0
    assert all(f"status {status}" in page for status in ("completed", "failed", "running"))
