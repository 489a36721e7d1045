"""However much a worker prints, its report is archived."""

import pytest

from persona_tasks.contract.limits import KIB, MIB
from tests.support.archives import append, contents, new_task
from tests.support.rig import refused

FLOOD_THEN_REPORT = """
import json
for number in range(1200):
    print(json.dumps({"n": number, "pad": "x" * 1000}))
print(json.dumps({"type": "result", "result": "r" * 300_000}))
"""


@pytest.mark.parametrize(
    ("task_bytes", "archive_bytes"),
    [(64 * KIB, 64 * MIB), (MIB, 64 * MIB), (MIB, MIB)],
    ids=["document", "task", "archive"],
)
def test_a_large_report_is_archived_though_a_budget_is_full(rig, task_bytes, archive_bytes):
    def limit(size, total):
        limits = {"maxDocumentBytes": size, "maxTaskBytes": size, "maxArchiveBytes": total}
        rig.call("tasks.configureLimits", limits)

    limit(task_bytes, archive_bytes)
    rig.run("seq 2000")  # so that the archive fills before a task of its size does
    card = rig.run(FLOOD_THEN_REPORT, "jsonl")
    assert (card["status"], card["capture"]["complete"]) == ("completed", False)
    assert card["resultDocumentId"] and rig.report(card) == "r" * 300_000

    limit(8 * MIB, 64 * MIB)
    collected = rig.call("tasks.collect", taskId=card["taskId"])
    assert (collected["capture"]["complete"], collected["capture"]["afterSeq"]) == (True, 1201)
    assert collected["resultDocumentId"] == card["resultDocumentId"]


def test_an_archive_that_a_report_took_past_its_budget_admits_nothing_more(archive):
    archive.configure_limits(max_archive_bytes=MIB, max_task_bytes=MIB, max_document_bytes=MIB)
    full = new_task(archive)
    full.add_report(b"r" * 2 * MIB)
    assert contents(full)[1] == b"r" * 2 * MIB and archive.budget.used > 2 * MIB
    with refused("TASK_ARCHIVE_CAPACITY"):
        new_task(archive)


def test_short_lines_are_charged_more_than_they_take_and_seven_megabytes_fit(archive):
    counting = new_task(archive)
    for start in range(0, 20_000, 1000):
        append(counting, *(b"%d" % (number % 10) for number in range(start, start + 1000)))
    counting.seal()
    assert archive.home.pack(counting.task_id).stat().st_size < archive.budget.used
    printed = 2 * 20_000
    assert archive.budget.used / printed * 7_000_000 < archive.budget.limits.max_task_bytes


@pytest.mark.long
def test_a_million_short_lines_and_their_report_fit_the_default_budget(rig):
    card = rig.run("seq 1000000")
    assert (card["capture"]["complete"], card["capture"]["afterSeq"]) == (True, 1_000_000)
    assert rig.report(card).split() == [str(number + 1) for number in range(1_000_000)]
