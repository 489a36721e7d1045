"""Calls of a host that names its session and folder only to a hook, as Claude Code does."""

import contextlib
import json
import uuid

import mcp
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import types

from tests.support.parents import PROPOSAL
from tests.support.rig import PROGRAM, Persona, ref, refused
from tests.support.scan import files_holding


def new_id():
    return str(uuid.uuid4())


@contextlib.contextmanager
def server(rig, session_id=None, **client):
    started = mcp.StdioServerParameters(
        command=PROGRAM,
        args=["--home", str(rig.home.path), "mcp"],
        cwd=rig.workspace,
        env={"CLAUDE_CODE_SESSION_ID": session_id} if session_id else {},
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(started, **client)) as connected,
    ):
        yield Persona(portal, connected)


def announce(rig, session_id, call_id=None, **fields):
    """Runs the hook, and returns the `_meta` of the call that follows."""
    call_id = call_id or new_id()
    event = {"hook_event_name": "PreToolUse", "session_id": session_id, "tool_use_id": call_id}
    rig.cli("hook", input=json.dumps(event | {"cwd": str(rig.workspace)} | fields))
    return {"claudecode/toolUseId": call_id}


FIRST, SECOND = new_id(), new_id()


@pytest.fixture(scope="module")
def first(shared):
    with server(shared, FIRST) as connected:
        yield connected


@pytest.fixture(scope="module")
def second(shared):
    with server(shared, SECOND) as connected:
        yield connected


def whole(session_id):
    return {"sourceSessionId": session_id, "wholeConversation": True}


def test_forgetting_a_conversation_takes_the_goal_lesson_and_task_that_its_hook_announced(
    shared, first
):
    session = new_id()  # not the server's own, as after /clear
    first.result({"action": "open", "title": "Ship"}, announce(shared, session), "persona_goal")
    first.result(PROPOSAL["args"], announce(shared, session), "persona_learn")
    task_id = first("create", announce(shared, session), prompt="true")["taskId"]
    assert shared.call("goals.list")["items"] and shared.call("lessons.list")["items"]

    receipt = shared.forget(sourceRefs=[whole(session)])
    assert (receipt["revokedTaskIds"], receipt["unmatchedTargets"]) == ([task_id], [])
    assert shared.call("goals.list")["items"] == shared.call("lessons.list")["items"] == []
    late = first.result({"action": "create", "prompt": "true"}, announce(shared, session))
    assert late.structured_content["code"] == "TASK_SOURCE_REVOKED"
    assert "items" in first("list", announce(shared, session))
    assert not files_holding(shared.home.path, session)


def test_forgetting_a_prompt_takes_only_the_tasks_of_its_turn(shared, first):
    session = new_id()
    cards = [
        first("create", announce(shared, session, prompt_id=turn), prompt="true")
        for turn in ("one", "two")
    ]
    assert shared.forget(sourceRefs=[ref(session, "one")])["revokedTaskIds"] == [cards[0]["taskId"]]


def test_a_task_runs_in_the_folder_that_the_hook_names(shared, first):
    (inner := shared.workspace / "worktree").mkdir()
    for named, expected in ((None, inner), (str(shared.workspace), shared.workspace)):
        meta = announce(shared, FIRST, cwd=str(inner))
        card = first("create", meta, prompt="pwd", workspace=named, waitSeconds=30)
        assert (shared.report(card), card["workspace"]) == (f"{expected}\n", str(expected))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_without_a_hook_a_task_runs_in_the_hosts_present_root(shared, mode):
    roots = []

    async def list_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=each.as_uri()) for each in roots])

    (moved := shared.folder / f"工作 {mode}").mkdir()
    with server(shared, mode=mode, list_roots_callback=list_roots) as host:
        for offered in ([moved], [moved, shared.workspace], []):
            roots[:] = offered
            card = host("create", prompt="pwd", waitSeconds=30)
            assert shared.report(card) == f"{moved if offered == [moved] else shared.workspace}\n"


def test_a_call_id_counts_only_within_its_session(first, second):
    meta = {"claudecode/toolUseId": "call_0"}
    one, other, again = (host("create", meta, prompt="true") for host in (first, second, first))
    assert one["taskId"] == again["taskId"] != other["taskId"]


def test_two_sessions_that_announce_one_id_each_get_their_own_call(shared, first, second):
    sessions = (new_id(), new_id())  # both have been cleared
    for host, session in zip((first, second), sessions, strict=True):
        host("list", announce(shared, session))
    meta, _ = (announce(shared, session, "call_1") for session in sessions)
    cards = [host("create", meta, prompt="true") for host in (first, second)]
    assert tuple(card["parentSessionId"] for card in cards) == sessions


def test_a_session_that_takes_over_a_server_may_use_its_ids_again(shared, first):
    sessions = [FIRST, new_id()]
    cards = [first("create", announce(shared, each, "call_2"), prompt="true") for each in sessions]
    assert [card["parentSessionId"] for card in cards] == sessions


def test_an_announced_call_keeps_its_caller_through_a_crash_and_with_learning_off(rig):
    rig.configure(learning={"enabled": False})
    announce(rig, "chat", "call_0")
    sent = {"callId": "call_0", "retryKey": "once"}
    card = rig.tool(sent, action="create", prompt="true", waitSeconds=30)
    rig.kill_daemon()
    announce(rig, "other", "call_0")
    again = rig.tool(sent, action="create", prompt="true")
    assert (again["taskId"], again["parentSessionId"]) == (card["taskId"], "chat")


def test_a_call_that_a_forget_overtakes_is_refused(shared):
    announce(shared, session := new_id(), "overtaken")
    shared.forget(sourceRefs=[whole(session)])
    with refused("TASK_SOURCE_REVOKED"):
        shared.tool({"callId": "overtaken"}, action="create", prompt="true")
