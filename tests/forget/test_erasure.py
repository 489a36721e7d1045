"""Once forgotten, nothing is left and nothing comes back."""

import shutil
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from persona_tasks.home import short_folder
from tests.support import archives
from tests.support.model import script, shell
from tests.support.rig import caller, dsh_worker, eventually, kill, need_dsh, ref, refused
from tests.support.scan import files_holding

CANARY = f"canary{uuid.uuid4().hex}0"  # no stemmer shortens a word that ends in a digit
LITTER = f'echo {CANARY} | tee file "$HOME/{CANARY}" "$TMPDIR/{CANARY}"; echo {CANARY} >&2'


def test_a_canary_is_found_before_and_absent_after(rig):
    card = rig.delegate(LITTER, {"workspace": "/"}, title=CANARY)
    rig.call("tasks.archiveFile", taskId=card["taskId"], path="file")
    rig.retain(card)
    assert rig.search(CANARY)
    holders = files_holding(CANARY, rig.folder)
    assert {path.relative_to(rig.home.path).parts[0] for path in holders} == {
        "packs",
        "scratch",
        "search",
    }
    rig.forget(card["taskId"])
    assert files_holding(CANARY, rig.folder) == []
    assert rig.call("tasks.inspect")["usage"] == {"bytes": 0, "tasks": 0}


@pytest.mark.long
def test_after_a_real_dsh_task_with_a_scripted_model(rig, model):
    need_dsh()
    rig.configure({"dsh": dsh_worker(model, rig.folder)})
    before = set(Path("/tmp").iterdir())
    spill = shell(f"yes {CANARY} | head -n 5000; echo {CANARY} > file")
    card = rig.delegate(script(spill, {"text": CANARY}), {"workspace": "/"}, worker="dsh")
    assert rig.report(card) == CANARY and rig.search(CANARY)
    in_temp = [path for path in set(Path("/tmp").iterdir()) - before if "dsh" in path.name]
    places = (rig.folder, short_folder(), *in_temp)
    assert any(path.suffix == ".zstd" for path in files_holding(CANARY, *places))
    assert rig.forget(card["taskId"])["localCleanupComplete"] is True
    assert files_holding(CANARY, *places) == []


def test_forget_ends_a_run_and_nothing_returns(rig):
    rig.configure(max_running=1)
    who = caller("chat", "m1", workspace="/")
    prompt = f"trap '' TERM; while :; do {LITTER}; sleep 0.01; done"
    running = rig.tool(who, action="create", prompt=prompt)["taskId"]
    queued, spared = rig.start("touch started"), rig.start("echo spared")
    rig.wait_for_event(running, CANARY)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(rig.client.wait, running)
        assert rig.forget(running, queued)["localCleanupComplete"] is True
        with refused("TASK_SOURCE_REVOKED"):
            waiting.result()
    assert rig.processes(running) == []
    assert rig.report(rig.client.wait(spared)) == "spared\n"
    for _ in range(2):
        again = rig.tool(who, action="create", prompt=prompt)
        assert (again["taskId"], again["status"], again["title"]) == (running, "revoked", None)
        assert files_holding(CANARY, rig.folder) == []
        rig.kill_daemon()
    assert not (rig.workspace / "started").exists()


def test_forget_fails_a_read_in_progress(shared):
    card = shared.run("head -c 1000000 /dev/urandom > big")
    document = shared.call("tasks.archiveFile", taskId=card["taskId"], path="big")["document"]
    pieces = shared.client.stream(card["taskId"], document["documentId"])
    next(pieces)
    shared.forget(card["taskId"])
    with refused("TASK_SOURCE_REVOKED"):
        next(pieces)


def test_forget_overtakes_a_snapshot_a_seal_an_open_reader_and_a_late_event(archive):
    task = archives.new_task(archive, CANARY)
    reader = task.reader()

    def pieces():
        yield CANARY.encode()
        archive.tombstones.forget([task.task_id])
        yield CANARY.encode()

    for late in (
        lambda: task.add_transcript(2 * len(CANARY), pieces()),
        lambda: reader.read(reader.document(0)),
        lambda: archives.append(task, CANARY.encode()),
        task.seal,
    ):
        with refused("TASK_SOURCE_REVOKED"):
            late()
    task.erase()
    assert (files_holding(CANARY, archive.home.path), archive.budget.used) == ([], 0)


@pytest.mark.parametrize("phase", [".pack.tmp", "snapshot"])
def test_forget_races_a_real_seal_or_snapshot(rig, phase):
    flood = f"head -c 20000000 /dev/urandom | base64 -w 4000 | sed s/^/{CANARY}/"
    pool = ThreadPoolExecutor()
    if phase == "snapshot":
        task_id = rig.delegate(f"{flood} > big", {"workspace": "/"})["taskId"]
        pool.submit(rig.call, "tasks.archiveFile", taskId=task_id, path="big")
        eventually(lambda: rig.home.pack(task_id).stat().st_size > 500_000)
    else:
        task_id = rig.start(f"{flood} >&2")
        sealing = rig.home.packs / f"{task_id}{phase}"
        eventually(
            lambda: (
                sealing.exists()
                or (
                    not (rig.home.runs / task_id / "lock").exists()
                    and rig.card(task_id)["status"] == "completed"
                )
            )
        )
    assert rig.forget(task_id)["localCleanupComplete"] is True
    pool.shutdown()
    assert list(rig.home.packs.iterdir()) == files_holding(CANARY, rig.folder) == []
    assert rig.call("tasks.inspect")["usage"]["bytes"] == 0


def test_forget_works_on_a_full_archive_and_a_damaged_pack(rig):
    rig.call("tasks.configureLimits", maxTasks=2)
    rig.cli("limits", *[f"--max-{name}-bytes=1MiB" for name in ("archive", "task", "document")])
    damaged = rig.delegate(f"echo {CANARY}", caller("chat", "m1"))["taskId"]
    full = rig.delegate(f"yes {CANARY} | head -n 20000 >&2", caller("chat", "m1"))
    assert full["capture"]["complete"] is False
    rig.stop()
    with rig.home.pack(damaged).open("r+b") as pack:
        pack.write(bytes(100))
    receipt = rig.forget(sourceRefs=[ref("chat", "m1")])
    assert (receipt["revokedTaskCount"], receipt["localCleanupComplete"]) == (2, True)
    assert files_holding(CANARY, rig.folder) == []
    assert rig.run("true")["status"] == "completed"


@pytest.mark.long
def test_cleanup_that_a_crash_cut_short_is_finished_by_the_next_daemon(rig):
    task_id = rig.tool({"workspace": "/"}, action="create", prompt=f"{LITTER}; sleep 600")["taskId"]
    rig.wait_for_event(task_id, CANARY)
    rig.runner(task_id).send_signal(signal.SIGSTOP)  # so that the cleanup has to wait for it
    pid = rig.daemon_pid
    command = [sys.executable, "-m", "persona_tasks", "--home", rig.home.path, "forget", "-y"]
    with subprocess.Popen([*command, task_id]) as forgetting:
        eventually(lambda: not rig.home.pack(task_id).exists())
        (pending,) = rig.call("forget.receipts")["items"]
        forgetting.kill()
    kill(pid)
    assert (pending["localCleanupComplete"], len(pending["cleanup"])) == (False, 1)
    assert files_holding(CANARY, rig.folder)
    with refused("TASK_SOURCE_REVOKED"):
        rig.card(task_id)
    eventually(lambda: rig.call("forget.receipts")["items"][0]["localCleanupComplete"])
    assert rig.processes(task_id) == files_holding(CANARY, rig.folder) == []


@pytest.mark.parametrize("put_back", ["*", "packs/*", "catalogue.sqlite"])
def test_old_files_put_back_are_revoked_again(rig, put_back):
    card = rig.delegate(f"echo {CANARY}", caller("chat", "m1"))
    rig.retain(card)
    rig.stop()
    old = Path(shutil.copytree(rig.home.path, rig.folder / "old"))
    rig.forget(sourceRefs=[ref("chat", "m1")])
    rig.stop()
    chosen = [old / "catalogue.sqlite", *old.glob("packs/*")]
    for path in (path for path in chosen if path.match(put_back)):
        shutil.copy(path, rig.home.path / path.relative_to(old))
    assert rig.statuses() == {card["taskId"]: "revoked"}
    assert [item["type"] for item in rig.call("excerpts.list")["items"]] == ["revoked"]
    eventually(lambda: not files_holding(CANARY, rig.home.path))
    rig.cli("verify")


def test_a_shared_history_folder_is_named_in_the_receipt(rig):
    rig.configure({"own": {"driver": "command", "command": ["sh"], "env": {"HOME": "/nowhere"}}})
    assert "worker_history" not in rig.forget(rig.run("true")["taskId"])["outOfReach"]
    assert "worker_history" in rig.forget(rig.run("true", "own")["taskId"])["outOfReach"]
