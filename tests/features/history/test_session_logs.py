"""The logs of Claude Code, Codex, pi and DSH, replayed or printed by a `command` worker."""

import json

import pytest
import zstandard

from tests.support.exports import exported

NEW_YEAR = 1_735_689_600_000
USAGE = {"inputTokens": 2000, "outputTokens": 40, "cachedInputTokens": 1800}


def claude(role, content, *, key=None, line=None, **message):
    message = {"role": role, "content": content, "id": key, **message}
    return {"type": role, "sessionId": "s", "uuid": key or "u", "message": message, **(line or {})}


def claude_answer(key, block, written=20):
    usage = {"input_tokens": 60, "cache_creation_input_tokens": 40, "cache_read_input_tokens": 900}
    return claude("assistant", [block], key=key, usage=usage | {"output_tokens": written})


def codex(line_type, kind, **payload):
    return {"timestamp": "", "type": line_type, "payload": {"type": kind, **payload}}


def codex_says(role, words):
    return codex("response_item", "message", role=role, content=[{"text": words}])


def codex_usage(calls):
    once = {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 20}
    return {name: count * calls for name, count in once.items()}


def codex_count(calls):
    info = {"total_token_usage": codex_usage(calls), "last_token_usage": codex_usage(1)}
    return codex("event_msg", "token_count", info=info)


def pi(role, content, **message):
    return {"type": "message", "message": {"role": role, "content": content, **message}}


def pi_answer(block, reason):
    usage = {"input": 100, "output": 20, "cacheRead": 900, "cacheWrite": 0, "totalTokens": 1020}
    return pi("assistant", [block], usage=usage, stopReason=reason)


def pi_streamed(entry):
    kinds = ("message_start", "message_update", "message_end", "turn_end")
    return [entry | {"type": kind} for kind in kinds]


def dsh_answer(block):
    usage = {"inputTokens": 100, "outputTokens": 20, "cacheReadTokens": 900}
    return {"type": "assistant/message", "data": {"message": {"content": [block]}, "usage": usage}}


DONE = {"type": "text", "text": "All done."}
CLAUDE = [
    claude("user", "<command-name>/clear</command-name>"),
    claude("user", "Fix the build\nplease"),
    claude("user", "Fix the build\nplease", line={"type": "api-request-blob"}),
    claude_answer("one", {"type": "thinking", "thinking": "Hm."}, written=1),
    claude_answer("one", {"type": "tool_use", "id": "c", "name": "Bash", "input": {"a": "make"}}),
    claude("user", [{"type": "tool_result", "tool_use_id": "c", "content": "compiled"}]),
    claude_answer("two", DONE),
]
CLAUDE_TOTAL = {"input_tokens": 200, "cache_read_input_tokens": 1800, "output_tokens": 40}
COMMAND = {"id": "c", "command": ["make"], "aggregated_output": "compiled", "exit_code": 0}
CODEX = [
    codex("event_msg", "task_started"),
    codex_says("user", "<environment_context>here</environment_context>"),
    codex_says("user", "Fix the build"),
    codex("response_item", "function_call", call_id="c", name="exec_command", arguments="{}"),
    codex("event_msg", "item_completed", item={"type": "CommandExecution", **COMMAND}),
    codex("response_item", "function_call_output", call_id="c", output="Output:\ncompiled"),
    codex_count(1),
    codex_count(1),
    codex("event_msg", "item_completed", item={"type": "AgentMessage", "content": [DONE]}),
    codex_says("assistant", "All done."),
    codex_count(2),
    codex("event_msg", "task_complete"),
]
PI = [
    pi("user", "Fix the build"),
    pi_answer({"type": "toolCall", "id": "c", "name": "bash", "arguments": {}}, "toolUse"),
    pi("toolResult", "compiled", toolCallId="c"),
    pi_answer(DONE, "stop"),
]
DSH = [
    {"type": "turn/start", "data": {}},
    {"type": "user/message", "data": {"content": "Fix the build"}},
    dsh_answer({"type": "tool-call", "id": "c", "name": "bash"}),
    {
        "type": "tool/result",
        "data": {"message": {"source": {"callId": "c"}, "content": "compiled"}},
    },
    dsh_answer(DONE),
    {"type": "turn/end", "data": {"reason": {"kind": "completed"}}},
]
SESSIONS = {"claude": CLAUDE, "codex": CODEX, "pi": PI, "dsh": DSH}
STREAMS = {
    "claude": [*CLAUDE[3:], {"type": "result", "result": "All done.", "usage": CLAUDE_TOTAL}],
    "codex": [
        {"type": "turn.started"},
        {"type": "item.started", "item": {"type": "command_execution", **COMMAND}},
        {"type": "item.completed", "item": {"type": "command_execution", **COMMAND}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "All done."}},
        {"type": "turn.completed", "usage": codex_usage(2)},
    ],
    "pi": [
        *(line for entry in PI for line in pi_streamed(entry)),
        {"type": "agent_end", "messages": [entry["message"] for entry in PI]},
    ],
}


def jsonl(events):
    return "".join(f"{json.dumps(event)}\n" for event in events).encode()


def replay(rig, events, name="session.jsonl"):
    (path := rig.folder / name).write_bytes(events if isinstance(events, bytes) else jsonl(events))
    return rig.card(rig.client.wait(rig.call("tasks.replay", path=path)["taskId"])["taskId"])


def printed(rig, events):
    (rig.workspace / "log").write_bytes(jsonl(events))
    return rig.run("print(open('log').read())", "jsonl")


def assert_told_once(rig, card):
    assert (card["status"], rig.report(card)) == ("completed", "All done.")
    assert USAGE.items() <= card["usage"].items()
    for text in (rig.transcript(card), exported(rig, card["taskId"], "atif").decode()):
        assert (text.count("All done."), text.count("compiled")) == (1, 1)
    assert rig.transcript(card).count("## Tool call") == 1


@pytest.mark.parametrize("agent", SESSIONS)
def test_a_session_file_tells_and_counts_each_message_once(shared, agent):
    card = replay(shared, SESSIONS[agent])
    assert_told_once(shared, card)
    assert shared.transcript(card).count("Fix the build") == 1


@pytest.mark.parametrize("source", [replay, printed])
@pytest.mark.parametrize("agent", STREAMS)
def test_a_json_stream_tells_and_counts_each_message_once(shared, agent, source):
    assert_told_once(shared, source(shared, STREAMS[agent]))


def test_a_commands_last_result_line_gives_its_usage(shared):
    results = [
        {"type": "result", "result": "ok", "usage": {"input_tokens": n, "output_tokens": 3}}
        for n in (1, 7)
    ]
    assert printed(shared, results)["usage"] == {"inputTokens": 7, "outputTokens": 3}


@pytest.mark.parametrize(
    ("events", "title"),
    [
        ([{"type": "summary", "summary": "Of another", "leafUuid": "x"}, *CLAUDE], "Fix the build"),
        ([{"type": "summary", "summary": "Its own", "leafUuid": "two"}, *CLAUDE], "Its own"),
        (
            [
                {"type": "custom-title", "customTitle": "Named", "sessionId": "s"},
                *CLAUDE,
                {"type": "ai-title", "aiTitle": "Made", "sessionId": "s"},
            ],
            "Named",
        ),
        (CODEX, "Fix the build"),
        ([*CODEX, codex("event_msg", "thread_name_updated", thread_name="Named")], "Named"),
        ([*PI, {"type": "session_info", "name": "Odd \udcb2\n" + "x" * 200}], "Odd \ufffd x"),
        ([*DSH, {"type": "session/title", "data": {"title": "Made"}}], "Made"),
    ],
)
def test_a_replay_has_its_sessions_title(shared, events, title):
    assert replay(shared, events)["title"] == title.ljust(128 if "Odd" in title else 0, "x")


@pytest.mark.parametrize("agent", SESSIONS)
def test_a_replay_has_its_sessions_times(shared, agent):
    def stamp(n):
        iso = f"2025-01-01T00:00:{n:02}.000Z"
        return {"time": NEW_YEAR + 1000 * n} if agent == "dsh" else {"timestamp": iso}

    events = [event | stamp(n) for n, event in enumerate(SESSIONS[agent])]
    card = replay(shared, events)
    assert (card["startedAt"], card["endedAt"]) == (NEW_YEAR, NEW_YEAR + 1000 * (len(events) - 1))
    items = shared.call("tasks.timeline", taskId=card["taskId"])["items"]
    assert all(item["createdAt"] == NEW_YEAR + 1000 * (item["seq"] - 1) for item in items)
    _, *steps = json.loads(exported(shared, card["taskId"], "atif"))["steps"]
    assert {step["timestamp"][:16] for step in steps} == {"2025-01-01T00:00"}


def synthetic(words, **line):
    return claude("assistant", [{"type": "text", "text": words}], model="<synthetic>", line=line)


ENDINGS = {
    "claude broke off": (CLAUDE[:-1], "failed", "error"),
    "claude's next prompt is unanswered": ([*CLAUDE, claude("user", "More")], "failed", "error"),
    "claude was left": (
        [*CLAUDE, claude("user", "<local-command-stdout>Bye</local-command-stdout>")],
        "completed",
        "end_turn",
    ),
    "claude was interrupted": (
        [*CLAUDE[:-1], claude("user", "[Request interrupted by user]")],
        "cancelled",
        "cancelled",
    ),
    "claude's model failed": (
        [*CLAUDE[:-1], synthetic("Prompt is too long", isApiErrorMessage=True)],
        "failed",
        "error",
    ),
    "codex broke off after a message": (CODEX[:-1], "failed", "error"),
    "codex's model failed": (
        [*CODEX[:3], codex("event_msg", "task_complete", error={"message": "400"})],
        "failed",
        "error",
    ),
    "codex was interrupted": (
        [*CODEX[:4], codex("event_msg", "turn_aborted")],
        "cancelled",
        "cancelled",
    ),
    "pi was cut at its limit": ([*PI[:-1], pi_answer(DONE, "length")], "failed", "max_tokens"),
    "pi went on after an abort": ([pi_answer(DONE, "aborted"), *PI], "completed", "end_turn"),
    "dsh broke off after a message": (DSH[:-1], "failed", "error"),
}


@pytest.mark.parametrize("case", ENDINGS)
def test_a_replay_ends_as_its_session_did(shared, case):
    events, status, reason = ENDINGS[case]
    card = replay(shared, events)
    assert (card["status"], card["stopReason"]) == (status, reason)
    assert card["capture"]["complete"] and len(shared.events(card["taskId"])) == len(events)


def test_replaying_a_failed_session_succeeds_and_a_fixture_worker_ignores_its_ending(rig):
    (path := rig.folder / "broken.jsonl").write_bytes(jsonl(CODEX[:-1]))
    rig.configure({"recorded": {"driver": "fixture", "path": str(path)}})
    assert "failed" in rig.cli("replay", path).stdout
    assert rig.report(rig.run("Play it.", "recorded")) == "All done."


def test_a_prompt_that_claude_code_queued_is_input(shared):
    queued = {"type": "queued_command", "prompt": [{"type": "text", "text": "Mind the marmot"}]}
    line = {"type": "attachment", "sessionId": "s", "uuid": "q", "attachment": queued}
    card = replay(shared, [*CLAUDE[:-1], line, CLAUDE[-1]])
    assert "## Input to the worker\n\n```\nMind the marmot" in shared.transcript(card)
    assert shared.search("marmot", taskId=card["taskId"])


def test_what_claude_code_says_in_the_models_place_is_no_report(shared):
    card = replay(shared, [*CLAUDE, synthetic("No response requested.")])
    assert shared.report(card) == "All done."


def test_a_to_do_list_does_not_split_a_streams_report(shared):
    findings = claude_answer("f", {"type": "text", "text": "The findings."})
    to_do = claude_answer("f", {"type": "tool_use", "id": "t", "name": "TodoWrite", "input": {}})
    card = printed(shared, [findings, to_do, *STREAMS["claude"][-2:]])
    assert shared.report(card) == "The findings.\n\nAll done."


def test_a_command_that_a_codex_script_ran_has_its_output(shared):
    inner = COMMAND | {"id": "inner", "aggregated_output": "no newt\n", "exit_code": 2}
    done = codex("event_msg", "item_completed", item={"type": "CommandExecution", **inner})
    card = replay(shared, [*CODEX[:4], done, *CODEX[5:]])
    assert "no newt\n[exit code 2]" in shared.transcript(card)
    assert b"no newt" in exported(shared, card["taskId"], "atif")
    assert shared.search("newt", taskId=card["taskId"])


def test_a_command_that_pis_user_ran_is_input(shared):
    ran = pi("bashExecution", None, command="git status", output="clean lemur", exitCode=0)
    card = replay(shared, [*PI, ran])
    assert "$ git status\nclean lemur" in shared.transcript(card)
    assert shared.report(card) == "All done."


def test_a_compressed_session_is_read_whole_or_said_to_be_damaged(shared):
    packed = zstandard.compress(jsonl(CODEX[:5])) + zstandard.compress(jsonl(CODEX[5:]))
    card = replay(shared, packed, "rollout.jsonl.zst")
    assert_told_once(shared, card)
    assert (card["title"], shared.lines(card)) == ("Fix the build", jsonl(CODEX).splitlines())
    (shared.workspace / "cut.jsonl.zst").write_bytes(packed[:-9])
    done = shared.cli("replay", "cut.jsonl.zst", check=False)
    assert done.returncode == 1 and "damaged or cut short" in done.stderr
