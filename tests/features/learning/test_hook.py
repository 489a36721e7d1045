"""`persona-tasks hook`, given what Claude Code and Codex really send."""

import json
import os
import shlex
import signal
import uuid

import pytest
from click.testing import CliRunner

from persona_tasks.cli.main import commands
from tests.support.parents import CORRECTION, EXCERPT, RULE, signals_in, teach
from tests.support.rig import PROGRAM, ref, refused


@pytest.fixture(scope="module")
def record_id(shared):
    return teach(shared)


class Conversation:
    def __init__(self, rig):
        self.rig, self.id = rig, str(uuid.uuid4())

    def input(self, event, **fields):
        common = {"session_id": self.id, "cwd": str(self.rig.workspace), "transcript_path": None}
        return json.dumps({"hook_event_name": event, **common, **fields})

    def hook(self, event, **fields):
        """What is added to the model's context."""
        printed = run_hook(self.rig, self.input(event, **fields))
        if not printed:
            return ""
        output = json.loads(printed)["hookSpecificOutput"]
        assert output["hookEventName"] == event and output["additionalContext"]
        return output["additionalContext"]


def run_hook(rig, content):
    words = ["--home", str(rig.home.path), "hook"]
    return CliRunner().invoke(commands, words, content, catch_exceptions=False).output


@pytest.fixture
def talk(shared, record_id):
    return Conversation(shared)


def test_what_always_loads_comes_once_and_again_when_the_context_was_lost(talk):
    assert RULE in talk.hook("SessionStart", source="startup")
    assert talk.hook("UserPromptSubmit", prompt="Hello.") == ""
    assert talk.hook("SessionStart", source="resume") == ""
    assert RULE in talk.hook("SessionStart", source="compact")
    assert RULE in talk.hook("SessionStart", source="clear")


@pytest.mark.parametrize("id_field", ["prompt_id", "turn_id"])
def test_a_correction_raises_a_signal_that_goes_with_its_message(shared, talk, id_field):
    # Longer than the daemon takes, and with the half emoji that a JavaScript host can send.
    prompt = f"{CORRECTION} \ud83d".ljust(100_000, "。")
    talk.hook("UserPromptSubmit", prompt=prompt, **{id_field: "m1"})
    assert signals_in(shared, talk.id) == ["correction"]
    shared.forget(sourceRefs=[ref(talk.id, "m1")])
    assert signals_in(shared, talk.id) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": CORRECTION, "agent_id": "a1"},
        {"prompt": CORRECTION, "source": "schedule_wakeup"},
        {"prompt": f"<task-notification>\n{CORRECTION}\n</task-notification>"},
        {"prompt": f'<agent-message from="a1">{CORRECTION}</agent-message>'},
    ],
)
def test_what_no_person_wrote_is_neither_a_signal_nor_a_query(shared, talk, fields):
    assert talk.hook("UserPromptSubmit", prompt_id="m1", **fields) == ""
    assert signals_in(shared, talk.id) == []


def test_a_recalled_excerpt_becomes_a_source_of_a_call_with_no_session(shared, talk, record_id):
    assert EXCERPT in talk.hook("UserPromptSubmit", prompt="Where is the lighthouse key?")
    assert talk.hook("PreToolUse", tool_use_id="tied") == ""
    for call_id, sources in (("tied", [record_id]), ("other", [])):
        task_id = shared.tool({"callId": call_id}, action="create", prompt="true")["taskId"]
        assert shared.card(task_id)["sourceRecordIds"] == sources


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "one JSON object"),
        (b"\xff{}", "utf-8"),
        ("[" * 100_000, "one JSON object"),
        ("[]", "Expected `object`"),
        ('{"hook_event_name": "SessionStart"}', "session_id"),
        ('{"hook_event_name": "Stop", "session_id": "s"}', "hook_event_name"),
        ('{"hook_event_name": "UserPromptSubmit", "session_id": "s"}', "`prompt`"),
        ('{"hook_event_name": "PreToolUse", "session_id": "s"}', "`tool_use_id`"),
        (" " * (2**24 + 1), "larger than"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_names_its_cause(shared, content, cause):
    with refused("TASK_INVALID", cause):
        run_hook(shared, content)


@pytest.mark.parametrize(("words", "cause"), [((), "JSON"), (("--home", "x"), "no arguments")])
def test_a_failure_never_has_the_status_that_blocks_a_prompt(shared, words, cause):
    done = shared.cli("hook", *words, input="oops", check=False)
    assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr


def test_inside_a_worker_it_is_silent(shared, talk):
    given = talk.input("UserPromptSubmit", prompt=CORRECTION, turn_id="m1")
    command = shlex.join([PROGRAM, "--home", str(shared.home.path), "hook"])
    card = shared.run(f"printf %s {shlex.quote(given)} | {command} 2>&1; echo status $?")
    assert shared.report(card).strip() == "status 0"
    assert signals_in(shared, talk.id) == []


def test_with_learning_off_it_is_silent_and_starts_no_daemon(rig):
    rig.configure(learning={"enabled": False})
    assert Conversation(rig).hook("SessionStart", source="startup") == ""
    assert rig.connection.running_daemon() is None


@pytest.mark.long
def test_a_daemon_that_hangs_lets_the_prompt_go_on(rig):
    pid, given = rig.daemon_pid, Conversation(rig).input("UserPromptSubmit", prompt="Hello.")
    os.kill(pid, signal.SIGSTOP)
    try:
        done = rig.cli("hook", input=given, check=False)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (done.returncode, done.stdout) == (1, "") and "no answer in 5 s" in done.stderr
