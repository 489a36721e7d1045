"""A real filesystem of 8 MiB fills up. Run as a script, this is the part inside the namespace."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.rig import Rig, need_sandbox, refused
from tests.support.scan import files_holding

CANARY = "canary-of-the-full-disk"


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(os.urandom(4096))


def use_a_full_disk(rig, disk, restart):
    kept = rig.run("echo kept; head -c 300000 /dev/urandom > big")
    doomed = rig.run(f"echo {CANARY}")
    running = rig.start("echo busy; sleep 600")
    rig.wait_for_event(running, "busy")
    if restart:
        rig.kill_daemon()
    fill(disk)

    with refused("TASK_STORAGE", "space"):
        rig.call("tasks.archiveFile", taskId=kept["taskId"], path="big")
    fill(disk)
    with refused("TASK_STORAGE", "space"):
        rig.start("touch started")
    rig.call("tasks.cancel", taskId=running)
    assert rig.client.wait(running)["status"] == "cancelled"
    fill(disk)
    assert rig.forget(doomed["taskId"])["localCleanupComplete"] is True
    assert files_holding(CANARY, rig.home.path) == []
    assert rig.report(kept) == "kept\n"

    (disk / "filler").unlink()
    card = rig.call("tasks.collect", taskId=running)
    assert (card["capture"]["complete"], rig.lines(card)) == (True, [b"busy"])
    assert rig.report(rig.run("echo again")) == "again\n"
    assert not (rig.workspace / "started").exists()
    rig.cli("verify")


@pytest.mark.parametrize("daemon", ["running", "restarted"])
def test_a_full_disk_gives_a_clear_error_and_cancel_and_forget_work(tmp_path, daemon):
    (tmp_path / "disk").mkdir()
    on_a_small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 * 2**20)]
    on_a_small_disk += ["--tmpfs", tmp_path / "disk"]
    need_sandbox()
    script = [sys.executable, "-m", "tests.forget.test_full_disk", tmp_path, daemon]
    subprocess.run([*on_a_small_disk, *script], check=True, cwd=Path(__file__).parents[2])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with contextlib.closing(Rig(folder, folder / "disk/home")) as inside:
        use_a_full_disk(inside, folder / "disk", restart=sys.argv[2] == "restarted")
