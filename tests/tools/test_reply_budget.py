import contextlib
import json

import pytest

from tests.support.rig import Rig

REPLY_BYTES = 2500
REPORT = '中文"\x01😀\\' * 1500


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with contextlib.closing(Rig(tmp_path_factory.mktemp("budget"))) as made:
        made.configure(reply_bytes=REPLY_BYTES)
        yield made


@pytest.fixture(scope="module")
def cards(rig):
    (rig.workspace / "report").write_text(REPORT)
    task_ids = [rig.start("cat report; seq 12 >&2", title="\x02" * 128) for _ in range(6)]
    return [rig.client.wait(task_id) for task_id in task_ids]


def within_budget(rig, **arguments):
    reply = rig.tool(**arguments)
    assert len(json.dumps(reply, ensure_ascii=False, separators=",:").encode()) <= REPLY_BYTES
    return reply


def test_shortened_pages_rejoin(rig, cards):
    where = {"taskId": cards[0]["taskId"], "documentId": cards[0]["resultDocumentId"]}
    pages = [within_budget(rig, action="read", maxChars=8000, **where)]
    while not pages[-1]["complete"]:
        pages.append(within_budget(rig, action="read", offset=pages[-1]["nextOffset"], **where))
    assert "".join(page["text"] for page in pages) == REPORT
    assert len(pages) < 16


def test_a_shortened_list_goes_on_where_it_stopped_while_tasks_are_added(rig, cards):
    page, seen = within_budget(rig, action="list", limit=20), []
    rig.run("true")
    while True:
        seen += [card["taskId"] for card in page["items"]]
        if page["complete"]:
            break
        page = within_budget(rig, action="list", limit=20, pageCursor=page["pageCursor"])
    assert seen == [card["taskId"] for card in reversed(cards)]
    assert page["pageCursor"] is None


def test_a_shortened_document_list_skips_nothing(rig, cards):
    seen, offset = [], 0
    while offset is not None:
        where = {"taskId": cards[0]["taskId"], "documentOffset": offset}
        page = within_budget(rig, action="status", documentLimit=20, **where)
        seen += [document["documentId"] for document in page["documents"]]
        offset = page["nextDocumentOffset"]
    assert len(set(seen)) == len(seen) == cards[0]["documentCount"]


def test_a_wait_names_the_ready_tasks_that_did_not_fit(rig, cards):
    task_ids = [card["taskId"] for card in cards]
    reply = within_budget(rig, action="wait", taskIds=task_ids)
    assert reply["items"] and reply["pendingTaskIds"] and not reply["timedOut"]
    assert [card["taskId"] for card in reply["items"]] + reply["pendingTaskIds"] == task_ids


def test_a_wait_ends_at_its_time_or_at_the_first_ending(rig, cards):
    slow = rig.start("sleep 600")
    reply = rig.tool(action="wait", taskIds=[slow], waitSeconds=0.1)
    assert reply == {"items": [], "pendingTaskIds": [slow], "timedOut": True}
    quick = rig.start("true")
    reply = rig.tool(action="wait", taskIds=[slow, quick])
    assert (reply["items"][0]["taskId"], reply["pendingTaskIds"]) == (quick, [slow])
