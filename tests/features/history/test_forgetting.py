"""An import never undoes a forget."""

import json

import pytest

from persona_tasks.features.history.own_commands import subcommand_in
from persona_tasks.features.history.own_text import OwnText
from tests.support.history import AGENTS, Claude, Codex, Dsh, imported, outcomes, run_import
from tests.support.rig import ref
from tests.support.scan import files_holding

CANARY = "canary7f3a90"
TASK = "task-" + "a" * 32
TOOLS = {
    "claude": "mcp__persona-tasks__persona_task",
    "opencode": "persona-tasks_persona_task",
    "gemini": "mcp_persona-tasks_persona_task",
}


def conversation(session_id):
    return [{"sourceSessionId": session_id, "wholeConversation": True}]


@pytest.mark.parametrize("agent", AGENTS)
def test_our_own_calls_results_and_hook_text_are_stored_as_navigation(shared, tmp_path, agent):
    tool, session = TOOLS.get(agent.agent, "persona_task"), agent(f"own-{agent.agent}")
    session.ask(
        f'Go.\n<persona-tasks-recall>\n{{"statement": "{CANARY}"}}\n</persona-tasks-recall>'
    )
    card = json.dumps({"taskId": TASK, "status": "queued", "title": CANARY})
    session.use(tool, {"action": "create", "prompt": CANARY}, f"Output:\n{card}")
    session.use("bash", {"command": f"cd x && persona-tasks cat {TASK}"}, CANARY)
    session.use("exec", {"code": f"await tools.persona_task({{prompt: '{CANARY}'}})"}, CANARY)
    session.use(
        "bash", {"command": "persona-tasks watch x"}, "Command running in background with ID: b1"
    )
    session.use("BashOutput", {"bash_id": "b1"}, CANARY)
    session.talk("<bash-input>persona-tasks diff x</bash-input>").ask(
        f"<bash-stdout>{CANARY}</bash-stdout>"
    )
    session.use("bash", {"command": "grep persona_task persona-tasks/README.md"}, "a-numbat")
    run_import(shared, session.answer("Done.").write(session.place(tmp_path)))
    task_id = imported(shared)[session.id]["taskId"]
    items = shared.call("tasks.timeline", taskId=task_id)["items"]
    call, result, *_, other = (each["text"] for each in items if each["role"].startswith("tool"))
    assert json.loads(call) == {"action": "create"}
    assert json.loads(result) == {"action": "create", "taskId": TASK, "status": "queued"}
    assert other == "a-numbat"
    assert shared.search(CANARY) == files_holding(CANARY, shared.home.path) == []


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("persona-tasks diff x | less", "diff"),
        ('X=1 timeout 9 ~/bin/persona-tasks --home "/My Persona" cat x', "cat"),
        (["bash", "-lc", "cd a\nuv run persona-tasks run 'It is'"], "run"),
        ('echo "$(python3 -m persona_tasks show x)"', "show"),
        ("persona-tasks run - <<EOF\nIt's late\nEOF", "run"),
        ("cd ~/src/persona-tasks\ncat README.md", None),
        ('git commit -m "Explain persona-tasks run"', None),
        ("persona-tasks doctor; persona-tasks --help; persona-tasks", None),
    ],
)
def test_our_command_is_told_from_a_mention_of_it(command, name):
    assert subcommand_in(command) == name


def test_a_call_id_that_another_tool_uses_again_is_no_longer_ours():
    own, result = OwnText(), b'{"call_id": "0", "output": "words"}'
    own.reduced(b'{"call_id": "0", "name": "persona_task", "arguments": {"action": "list"}}')
    assert b"words" not in own.reduced(result)
    own.reduced(b'{"call_id": "0", "name": "shell", "arguments": {"command": "make"}}')
    assert own.reduced(result) == result


@pytest.mark.parametrize("is_imported", [True, False])
def test_a_copy_that_names_no_origin_is_exposed_or_kept_out(shared, tmp_path, is_imported):
    original, copy = (Claude(f"{name}-{is_imported}") for name in ("original", "copy"))
    copy.events = [event | {"sessionId": copy.id} for event in original.talk("One.", "Two.").events]
    for each in (copy, original):
        each.write(tmp_path / f"{each.id}.jsonl")
    if is_imported:
        run_import(shared, tmp_path)
    receipt = shared.forget(sourceRefs=conversation(original.id))
    done = outcomes(run_import(shared, tmp_path))
    assert done == ({"skipped": 1, "unchanged": 1} if is_imported else {"skipped": 2})
    left = [card["taskId"] for name, card in imported(shared).items() if name == copy.id]
    assert (receipt["exposedTaskIds"], len(left)) == (left, is_imported)


def test_forgetting_a_fork_that_was_imported_first_leaves_its_origin(shared, tmp_path):
    origin = Codex("origin").talk("One.", "Two.")
    for each in (origin.fork("early-fork"), origin):
        run_import(shared, each.write(tmp_path / f"{each.id}.jsonl"))
    receipt = shared.forget(imported(shared)["early-fork"]["taskId"])
    assert (receipt["revokedTaskCount"], receipt["exposedTaskIds"]) == (1, [])
    assert outcomes(run_import(shared, origin.talk("Three.").write(tmp_path / "origin.jsonl"))) == {
        "updated": 1
    }


def test_a_line_that_only_defines_our_tool_stays_as_it_is():
    line = b'{"tools": [ {"name": "persona_task", "description": "Hand long work"} ]}'
    assert OwnText().reduced(line) is line


def test_a_forgotten_session_never_returns_moved_grown_or_forked(shared, tmp_path):
    rollout, chat = (each(f"doomed-{each.agent}").talk(CANARY, "Yes.") for each in (Codex, Claude))
    for each in (rollout, chat):
        run_import(shared, each.write(tmp_path / f"{each.id}.jsonl"))
    assert len(shared.search(CANARY)) == 2
    shared.forget(*(imported(shared)[each.id]["taskId"] for each in (rollout, chat)))
    rollout.fork("fork").write(tmp_path / "fork.jsonl")
    rollout.talk("More.", "No.").write(tmp_path / "moved/other.jsonl")
    chat.events = [event | {"sessionId": "resumed"} for event in chat.events]
    chat.write(tmp_path / "resumed.jsonl")
    for _ in range(2):
        assert outcomes(run_import(shared, tmp_path)) == {"skipped": 5}
    assert shared.search(CANARY) == files_holding(CANARY, shared.home.path) == []


@pytest.mark.parametrize("is_imported", [True, False])
def test_forgetting_a_conversation_takes_its_session_and_all_below_it(
    shared, tmp_path, is_imported
):
    parent = None
    for depth in range(3):
        session = Dsh(f"{is_imported}-{depth}", parent=parent, at=10**12 + depth)
        parent = session.talk(CANARY, "Yes.").id
        session.write(session.place(tmp_path))
    if is_imported:
        run_import(shared, tmp_path)
    receipt = shared.forget(sourceRefs=conversation(f"{is_imported}-0"))
    assert receipt["revokedTaskCount"] == 3 * is_imported
    assert outcomes(run_import(shared, tmp_path)) == {"skipped": 3}
    assert files_holding(CANARY, shared.home.path) == []


@pytest.mark.parametrize("is_imported", [True, False])
def test_forgetting_a_message_takes_the_session_that_holds_it(shared, tmp_path, is_imported):
    session = Claude(f"message-{is_imported}").talk("One.", "Two.")
    run_import(shared, path := session.write(tmp_path / "log.jsonl"))
    session.ask(CANARY, prompt_id="p2").write(path)
    if is_imported:
        run_import(shared, path)
    shared.forget(sourceRefs=[ref(session.id, "p2")])
    assert outcomes(run_import(shared, path)) == {"skipped": 1}
    assert (session.id in imported(shared)) is not is_imported
    assert files_holding(CANARY, shared.home.path) == []
