"""The index follows the archive, mends itself, and keeps nothing that is forgotten."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from persona_tasks.features.search.index import SearchIndex
from persona_tasks.features.search.indexer import Indexer
from tests.support.archives import new_task
from tests.support.rig import eventually, refused
from tests.support.scan import files_holding

CANARY = "canary7f3a90"


def kinds(rig, query):
    return sorted(hit["kind"] for hit in rig.search(query, limit=20))


def test_a_running_task_is_searchable_and_nothing_is_indexed_twice(rig):
    task_id = rig.start("echo ear''ly >&2; until [ -e go ]; do sleep 0.05; done; echo la''ter")
    rig.wait_for_event(task_id, "early")
    assert kinds(rig, "early later") == ["session_event"]
    (rig.workspace / "go").touch()
    rig.client.wait(task_id)
    rig.kill_daemon()
    assert kinds(rig, "early later") == ["final_report", "session_event"]


@pytest.mark.parametrize("while_running", [True, pytest.param(False, marks=pytest.mark.long)])
@pytest.mark.parametrize("harm", ["delete", "overwrite", "zero the middle"])
def test_a_deleted_or_damaged_index_builds_itself_again(rig, harm, while_running):
    def places():  # not their order: passages end elsewhere in a task that was indexed as it ran
        return {(hit["documentId"], hit["offset"]) for hit in rig.search("needle 19999")}

    rig.run("echo needle; seq 20000")
    before = places()
    if not while_running:
        rig.stop()
    (shard,) = rig.home.search.iterdir()
    data = shard.read_bytes()
    if harm == "delete":
        shutil.rmtree(rig.home.search)
    elif harm == "overwrite":
        shard.write_bytes(b"not a database" * 100)
    else:
        shard.write_bytes(data[:40_000] + bytes(len(data) - 40_000))
    assert before and places() == before


def test_forget_takes_its_words_and_leaves_its_neighbours_findable(rig):
    doomed = rig.run(f"echo {CANARY}")["taskId"]
    rig.run("echo neighbour")
    before = rig.search("neighbour")
    assert files_holding(CANARY, rig.home.search)
    old = shutil.copytree(rig.home.search, rig.folder / "old")
    rig.forget(doomed)
    assert files_holding(CANARY, rig.home.path) == []
    assert (rig.search(CANARY), rig.search("neighbour")) == ([], before)
    with refused("TASK_SOURCE_REVOKED"):
        rig.search(CANARY, taskId=doomed)
    rig.stop()
    shutil.copytree(old, rig.home.search, dirs_exist_ok=True)
    assert (rig.search(CANARY), rig.search("neighbour")) == ([], before)
    assert files_holding(CANARY, rig.home.path) == []


def test_forget_during_indexing(rig):
    card = rig.run("true")
    rig.snapshot(card, "big", f"{CANARY} and other words\n".encode() * 1_000_000)
    with ThreadPoolExecutor() as pool:
        searching = pool.submit(rig.search, "unrelated")
        eventually(lambda: list(rig.home.search.glob("draft*")))
        assert rig.forget(card["taskId"])["localCleanupComplete"] is True
        assert files_holding(CANARY, rig.home.path) == []
        searching.result()
    assert rig.search(CANARY) == files_holding(CANARY, rig.home.path) == []


def test_hits_fit_the_reply_budget(rig):
    rig.configure(reply_bytes=2000)
    rig.run("for n in $(seq 30); do echo 项目 $n; sleep 0.01; echo >&2 $n; done")
    rig.search("项目")
    found = rig.tool(action="search", query="项目", limit=20)
    assert 0 < len(found["hits"]) < 20 and found["hitsComplete"] is False


def test_indexing_gives_way_to_capture_until_someone_searches(archive):
    new_task(archive)

    async def check():
        asked = anyio.Event()

        def is_capturing():
            asked.set()
            return True

        indexer = Indexer(archive, SearchIndex(archive), is_capturing)
        async with anyio.create_task_group() as background:
            background.start_soon(indexer.job.keep_running)
            await asked.wait()
            await anyio.sleep(0.2)
            assert indexer.index.read(len) == 0
            await indexer.catch_up(5)
            assert indexer.index.read(len) == 1
            background.cancel_scope.cancel()
        indexer.index.close()

    anyio.run(check)


@pytest.mark.long
def test_indexing_that_keeps_failing_shows_in_doctor_and_in_the_log(rig):
    rig.statuses()
    shutil.rmtree(rig.home.search, ignore_errors=True)
    rig.home.search.touch()
    task_id = rig.run("echo quoll")["taskId"]
    eventually(
        lambda: (
            rig.call("tasks.search", query="quoll")
            and "indexing has failed" in rig.cli("doctor", check=False).stdout
        )
    )
    assert "indexer.py" in rig.home.log.read_text()
    rig.home.search.unlink()
    assert rig.search("quoll")[0]["taskId"] == task_id
    assert rig.call("daemon.health")["failingJobs"] == []
