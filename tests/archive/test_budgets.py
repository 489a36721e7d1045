from tests.support.rig import eventually, refused

KIB = 1024
FLOOD = """
import json
for number in range(400):
    print(json.dumps({"n": number, "pad": "x" * 500}))
print(json.dumps({"type": "result", "result": "the report"}), flush=True)
"""


def limit_tasks_to(rig, size):
    rig.call("tasks.configureLimits", maxTaskBytes=size, maxDocumentBytes=size)


def test_a_full_task_keeps_its_report_and_collect_loses_nothing(rig):
    limit_tasks_to(rig, 64 * KIB)
    card = rig.run(FLOOD, "jsonl")
    assert (card["status"], rig.report(card)) == ("completed", "the report")
    assert (card["capture"]["complete"], card["capture"]["errorCode"]) == (False, "TASK_CAPACITY")
    assert 0 < card["capture"]["afterSeq"] < 400
    assert rig.card(card["taskId"])["usedBytes"] <= 64 * KIB
    assert not rig.call("tasks.collect", taskId=card["taskId"])["capture"]["complete"]

    rig.stop()
    limit_tasks_to(rig, 1024 * KIB)
    collected = rig.call("tasks.collect", taskId=card["taskId"])
    assert collected["capture"]["complete"]
    assert collected["resultDocumentId"] == card["resultDocumentId"]
    lines = rig.lines(card)
    assert [line.split(b",")[0] for line in lines[:-1]] == [b'{"n": %d' % n for n in range(400)]
    assert rig.content(card, collected["structuredResultDocumentId"]) == lines[-1]
    assert not (rig.home.runs / card["taskId"]).exists()


def test_collect_resumes_a_task_that_is_still_running(rig):
    limit_tasks_to(rig, 64 * KIB)
    task_id = rig.start(FLOOD + "import time; time.sleep(600)", "jsonl")
    eventually(lambda: rig.card(task_id)["capture"]["errorCode"] == "TASK_CAPACITY")
    assert rig.card(task_id)["status"] == "running"
    limit_tasks_to(rig, 1024 * KIB)
    assert rig.call("tasks.collect", taskId=task_id)["capture"]["errorCode"] is None
    eventually(lambda: rig.card(task_id)["capture"]["afterSeq"] == 401)


def test_each_budget_refuses_by_name_and_evicts_nothing(rig):
    small = {
        "maxArchiveBytes": 1024 * KIB,
        "maxTaskBytes": 700 * KIB,
        "maxDocumentBytes": 400 * KIB,
    }
    rig.call("tasks.configureLimits", maxTasks=2, **small)
    first, second = rig.run("echo one"), rig.run("echo two")
    (rig.workspace / "fits").write_bytes(bytes(380 * KIB))
    (rig.workspace / "huge").write_bytes(bytes(401 * KIB))
    (rig.workspace / "part").write_bytes(bytes(200 * KIB))

    def snapshot(card, path):
        rig.call("tasks.archiveFile", taskId=card["taskId"], path=path)

    snapshot(first, "fits")
    snapshot(second, "fits")
    with refused("TASK_DOCUMENT_CAPACITY", "maxDocumentBytes"):
        snapshot(first, "huge")
    with refused("TASK_CAPACITY", "maxTaskBytes"):
        snapshot(first, "fits")
    with refused("TASK_ARCHIVE_CAPACITY", "maxArchiveBytes"):
        snapshot(first, "part")
    with refused("TASK_RECEIPT_CAPACITY", "maxTasks"):
        rig.start("echo three")
    assert (rig.report(first), rig.report(second)) == ("one\n", "two\n")
    used = sum(rig.card(card["taskId"])["usedBytes"] for card in (first, second))
    assert rig.call("tasks.inspect")["usage"] == {"bytes": used, "tasks": 2}


def test_limits_are_checked_and_survive_a_restart(rig):
    rig.run("true")
    rig.run("true")
    with refused("TASK_LIMITS", "maxTasks"):
        rig.call("tasks.configureLimits", maxTasks=0)
    with refused("TASK_LIMITS", "<= maxTaskBytes"):
        rig.call("tasks.configureLimits", maxTaskBytes=64 * KIB)
    with refused("TASK_LIMITS_BELOW_USAGE", "maxTasks of 2"):
        rig.call("tasks.configureLimits", maxTasks=1)
    limits = rig.call("tasks.configureLimits", maxTasks=7)["limits"]
    rig.kill_daemon()
    assert rig.call("tasks.inspect")["limits"] == limits
    assert limits["maxTasks"] == 7


def test_a_full_spool_records_the_gap_and_keeps_the_report(rig):
    rig.configure(spool_bytes=64 * KIB)
    card = rig.run(FLOOD, "jsonl")
    assert (card["status"], rig.report(card)) == ("completed", "the report")
    assert card["capture"]["errorCode"] == "TASK_SPOOL_CAPACITY"
    assert not card["capture"]["complete"]
    assert b"spool_bytes" in rig.lines(card, "runner")[-1]
