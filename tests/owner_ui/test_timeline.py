import json

import pytest

MIXED = """
for round in range(4):
    for number in range(7):
        say(f'{round}.{number} ')
        raw(b'noise\\n')
    tool(f'step {round}', 'done')
"""
OLD, NEW = "keep\nold\n", "keep\nnew\n"


def timeline(rig, card, limit=1000):
    """Page as a browser does: what lies after `resumeSeq` is sent again, and replaced."""
    items, page = [], {"resumeSeq": 0, "complete": False}
    while not page["complete"]:
        resume = page["resumeSeq"]
        page = rig.call("tasks.timeline", taskId=card["taskId"], afterSeq=resume, limit=limit)
        items = [item for item in items if item["seq"] <= resume] + page["items"]
    return items


@pytest.mark.parametrize("limit", [1, 2, 5, 16, 1000])
def test_pages_of_any_size_show_every_fragment_once(shared, limit):
    items = timeline(shared, shared.run(MIXED, "acp"), limit)
    messages = [item["text"] for item in items if item["role"] == "message"]
    assert "".join(messages) == "".join(f"{r}.{n} " for r in range(4) for n in range(7))
    assert sum(item["eventCount"] for item in items if item["role"] == "output") == 28
    assert len(messages) == 4 or limit < 16


def chat(role, **block):
    return {"type": role, "message": {"role": role, "content": [block]}}


EDITS = {
    "acp": [
        {
            "jsonrpc": "2.0",
            "method": "session/update",
            "params": {
                "update": {
                    "sessionUpdate": "tool_call",
                    "toolCallId": "c",
                    "status": "failed",
                    "content": [{"type": "diff", "path": "f", "oldText": OLD, "newText": NEW}],
                }
            },
        }
    ],
    "claude": [
        chat(
            "assistant",
            type="tool_use",
            id="c",
            name="Edit",
            input={"old_string": OLD, "new_string": NEW},
        ),
        chat("user", type="tool_result", tool_use_id="c", is_error=True, content="no"),
    ],
    "pi": [
        chat(
            "assistant",
            type="toolCall",
            id="c",
            name="edit",
            arguments={"oldText": OLD, "newText": NEW},
        ),
        {"message": {"role": "toolResult", "toolCallId": "c", "isError": True, "content": []}},
    ],
}


@pytest.mark.parametrize("agent", EDITS)
def test_edits_failures_and_unknown_events_are_shown(shared, agent):
    events = [*EDITS[agent], {"type": "novelty", "text": "\udcb2"}]
    (path := shared.folder / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    items = timeline(shared, shared.call("tasks.replay", path=path, waitSeconds=50))
    assert [item["diff"] for item in items if item["diff"]] == [" keep\n-old\n+new"]
    assert [(item["callId"], item["role"]) for item in items if item["failed"]] == [
        ("c", "tool_result")
    ]
    assert (items[-1]["role"], items[-1]["name"]) == ("unknown", "novelty")


def test_files_are_listed_from_among_any_number_of_events(shared):
    task_id = shared.start("touch f; seq 3000; while [ ! -e go ]; do sleep 0.05; done; seq 3000")
    shared.wait_for_event(task_id, "3000")
    shared.call("tasks.archiveFile", taskId=task_id, path="f")
    (shared.workspace / "go").touch()
    shared.client.wait(task_id)
    shared.call("tasks.archiveFile", taskId=task_id, path="go")
    pages = [shared.call("tasks.files", taskId=task_id, offset=n, limit=1) for n in range(5)]
    names = [page["items"][0]["name"] for page in pages]
    assert names == ["prompt.txt", "f", "report.md", "transcript.md", "go"]
    assert [page["nextOffset"] for page in pages] == [1, 2, 3, 4, None]
