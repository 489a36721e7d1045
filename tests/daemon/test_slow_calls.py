"""One slow call holds up no other. Each here is blocked until the others have been answered."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

from tests.support.rig import caller, eventually

BLOCKING_A_READ = """
from persona_tasks.archive.catalogue import rows

largest = rows.largest

def largest_slowly(db):
    unfinished = db.execute("SELECT * FROM sqlite_schema")
    open({gate!r}).read()
    unfinished.close()
    return largest(db)

rows.largest = largest_slowly
"""


@contextlib.contextmanager
def blocked_at(gate, call):
    """Inside, `call` is waiting to read the FIFO `gate`."""

    def opened():
        with contextlib.suppress(OSError):  # it has no reader yet
            return os.open(gate, os.O_WRONLY | os.O_NONBLOCK)

    os.mkfifo(gate)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(call)
        writer = eventually(opened)
        try:
            yield answer
            assert not answer.done()
        finally:
            gate.unlink()
            os.close(writer)


def use_everything(rig):
    card = rig.delegate("echo basalt", caller("chat", "first"))
    assert rig.report(card) == "basalt\n"
    assert rig.search("basalt")
    assert rig.http().get(f"/tasks/{card['taskId']}").status_code == 200
    assert rig.call("lessons.list")["items"] == []
    assert rig.call("tasks.cancel", taskId=rig.start("sleep 60"))["status"] == "cancelled"
    assert rig.forget(card["taskId"])["localCleanupComplete"]


def test_a_blocked_read_of_the_catalogue_delays_no_other_call(rig):
    gate = rig.folder / "gate"
    with rig.serving(BLOCKING_A_READ.format(gate=str(gate))):
        with blocked_at(gate, lambda: rig.call("tasks.overview", largest=1)) as overview:
            use_everything(rig)
        assert overview.result()["largestDocumentBytes"] > 0


def test_a_blocked_check_of_one_worker_delays_no_other_task(rig):
    gate = rig.folder / "gate"
    rig.configure({"slow": {"driver": "fixture", "path": str(gate)}})
    blocking = """
from persona_tasks.runner.drivers.fixture import FixtureWorker

def resolve_slowly(worker, home):
    open(worker.path).read()
    raise OSError

FixtureWorker.resolve = resolve_slowly
"""
    with rig.serving(blocking), blocked_at(gate, lambda: rig.start("Play.", "slow")):
        use_everything(rig)
