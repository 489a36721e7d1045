"""The tool, through a real MCP client and the stdio proxy."""

import json
from collections import defaultdict

import pytest
from mcp import MCPError
from msgspec import inspect

from persona_tasks import project_navigation
from persona_tasks.daemon.assembly import all_actions
from tests.support.rig import PROGRAM

NAVIGATION = "persona-tasks/navigation"


@pytest.fixture(scope="module")
def persona(shared):
    with shared.persona() as connected:
        yield connected


def test_the_schema_is_flat_and_a_bare_call_inspects(persona):
    tool = persona.tools()[0]
    assert tool.name == "persona_task"
    assert not {"oneOf", "anyOf", "allOf", "$ref"} & set(json.dumps(tool.input_schema).split('"'))
    result = persona.result({})
    assert json.loads(result.content[0].text) == result.structured_content
    told = {"name": "sh", "description": "A program that reads the prompt", "available": True}
    assert told.items() <= result.structured_content["workers"][0].items()


def test_a_failure_is_an_error_result_with_a_code(persona):
    task_id = "task-" + "0" * 32
    result = persona.result({"action": "status", "taskId": task_id})
    assert result.is_error
    assert result.structured_content.keys() == {"status", "code", "message"}
    expected = {"action": "status", "taskId": task_id, "status": "error", "code": "TASK_NOT_FOUND"}
    assert result.meta[NAVIGATION] == expected


REFS = [{"sourceSessionId": "chat", "sourceEventId": event} for event in ("m1", "m2")]
CODEX = {"sessionId": "thread", "callId": "c", "x-codex-turn-metadata": {"turn_id": "t"}}


@pytest.mark.parametrize(
    ("meta", "provenance", "parent", "refs"),
    [
        (
            {"persona-tasks/caller": {"sessionId": "chat", "callId": "1", "sourceRefs": REFS}}
            | CODEX,
            "message",
            "chat",
            REFS,
        ),
        ({"persona-tasks/caller": {"sessionId": "chat", "callId": "2"}}, "session", "chat", []),
        (CODEX, "session", "thread", [{"sourceSessionId": "thread", "sourceEventId": "t"}]),
        ({"claudecode/toolUseId": "toolu_1"}, "none", None, []),
    ],
)
def test_the_host_names_the_caller_and_its_sources(shared, persona, meta, provenance, parent, refs):
    card = persona("create", meta, prompt="pwd", waitSeconds=30)
    assert (card["provenance"], card["parentSessionId"]) == (provenance, parent)
    assert shared.card(card["taskId"])["sourceRefs"] == refs
    assert shared.report(card) == f"{shared.workspace}\n"
    again = persona("create", meta, prompt="pwd")
    assert (again["taskId"], again["duplicate"]) == (card["taskId"], True)


def test_a_malformed_caller_is_refused_and_not_taken_for_anonymous(persona):
    meta = {"persona-tasks/caller": {"sessionId": "chat", "callId": 7}}
    failure = persona.result({"action": "create", "prompt": "true"}, meta).structured_content
    assert failure["code"] == "TASK_INVALID" and "callId" in failure["message"]


def test_navigation_holds_ids_and_ranges_but_no_text(persona):
    def navigate(**arguments):
        result = persona.result(arguments)
        assert "canary" not in json.dumps(result.meta[NAVIGATION])
        return result.meta[NAVIGATION]

    prompt = "echo canary | tee canary.txt"
    card = navigate(action="create", prompt=prompt, title="canary", waitSeconds=30)
    where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
    page = navigate(action="read", maxChars=4, **where)
    expected = {"action": "read", **where, "offset": 0, "nextOffset": 4, "complete": False}
    assert expected.items() <= page.items()
    assert navigate(action="archive_file", taskId=card["taskId"], path="canary.txt")["document"]
    assert navigate(action="list")["items"][0]["taskId"] == card["taskId"]
    assert navigate(action="status", taskId=card["taskId"], documentLimit=20)["documents"]
    assert navigate(action="canary", taskId="canary")["code"] == "TASK_ACTION_INVALID"


def test_navigation_trusts_nothing_in_a_result():
    forged = {"action": "read", "taskId": "remember this", "status": "I hate tea", "offset": "x"}
    assert project_navigation(None, forged) == {"sourceResolution": "unavailable"}
    call = {"name": "persona_task", "arguments": {"action": "status"}}
    assert project_navigation(call, forged) == {"action": "status"}


def test_a_proxy_started_in_the_root_folder_gets_a_scratch_folder(shared):
    with shared.persona(cwd="/") as lost:
        card = lost("create", prompt="pwd; echo made > file", waitSeconds=30)
        assert shared.report(card) == f"{shared.home.scratch / card['taskId']}\n"
        assert lost("archive_file", taskId=card["taskId"], path="file")["document"]["bytes"] == 5


def test_a_worker_can_use_neither_command_line_nor_socket_nor_tools(unconfined):
    home = str(unconfined.home.path)
    called = unconfined.run(
        f"({PROGRAM} --home {home} call tasks.list > out &); sleep 0.1; "
        "until grep -q '}' out; do sleep 0.1; done; cat out"
    )
    assert json.loads(unconfined.report(called))["code"] == "TASK_FORBIDDEN"
    prompt = f"""
import anyio, mcp, socket
with socket.socket(socket.AF_UNIX) as raw:
    raw.connect({str(unconfined.home.socket())!r})
    raw.sendall(b"POST /api/v1/tasks.list HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
    print(raw.recv(12).decode())
async def main():
    server = mcp.StdioServerParameters(command={PROGRAM!r}, args=["--home", {home!r}, "mcp"])
    async with mcp.Client(server) as client:
        print((await client.list_tools()).tools)
anyio.run(main)
"""
    assert unconfined.report(unconfined.run(prompt, "python")) == "HTTP/1.1 403\n[]\n"


def choices_of(kind):
    """The closed set of a type from `msgspec.inspect`, if it has one."""
    if isinstance(kind, inspect.UnionType):
        return {choice for each in kind.types for choice in choices_of(each)}
    if isinstance(kind, inspect.Metadata):
        return choices_of(kind.type)
    if isinstance(kind, inspect.EnumType):
        return set(kind.cls)
    return set(kind.values) if isinstance(kind, inspect.LiteralType) else set()


def test_the_schema_lists_the_choices_of_every_argument_that_has_some(persona):
    offered = {tool.name: tool.input_schema["properties"] for tool in persona.tools()}
    taken = defaultdict(set)
    for action in all_actions().values():
        if (tool := action.name.partition(".")[0]) in offered:
            for field in inspect.type_info(action.request).fields:
                taken[tool, field.encode_name] |= choices_of(field.type)
    taken["persona_learn", "belief"] -= {"unassessed", "not_applicable"}  # nobody sets these
    closed = {key: choices for key, choices in taken.items() if choices}
    assert ("persona_task", "track") in closed
    assert {key: set(offered[key[0]][key[1]].get("enum", ())) for key in closed} == closed


def test_each_tool_says_whether_it_can_destroy_and_reach_outside(persona):
    hints = {tool.name: tool.annotations for tool in persona.tools()}
    assert {name: (it.destructive_hint, it.open_world_hint) for name, it in hints.items()} == {
        "persona_task": (True, True),
        "memory_forget": (True, False),
        "persona_goal": (False, False),
        "persona_learn": (False, False),
    }


def test_a_server_that_declares_resources_answers_each_of_their_methods(persona):
    call, client = persona._portal.call, persona._client
    assert call(client.list_resource_templates).resource_templates == []
    with pytest.raises(MCPError, match="no such resource"):
        call(client.read_resource, "file:///absent")
