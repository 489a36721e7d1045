"""Peak memory is the kernel's own high-water mark, so these need Linux."""

import random
import re
from pathlib import Path

MIB = 1024 * 1024


def added_peak_mib(pid, work):
    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024

    Path(f"/proc/{pid}/clear_refs").write_text("5")  # lowers the mark to the present use
    before = peak()
    work()
    return peak() - before


def test_a_large_snapshot_is_streamed(benchmark, figure, rig):
    rig.call("tasks.configureLimits", maxTaskBytes=128 * MIB)
    task_id = rig.run("true")["taskId"]
    (rig.workspace / "large").write_bytes(random.Random(1).randbytes(64 * MIB))

    def snapshot():
        reply = rig.call("tasks.archiveFile", taskId=task_id, path="large")
        assert reply["document"]["bytes"] == 64 * MIB

    added = added_peak_mib(rig.daemon_pid, lambda: benchmark.pedantic(snapshot, rounds=1))
    figure("64 MiB snapshot, MiB added to the daemon's peak", added, at_most=32)


def test_a_large_download_is_streamed(benchmark, figure, rig):
    limits = {"maxArchiveBytes": 4096 * MIB, "maxTaskBytes": 2048 * MIB}
    rig.call("tasks.configureLimits", limits, maxDocumentBytes=1024 * MIB)
    path = rig.snapshot(rig.run("true"), "large", random.Random(1).randbytes(MIB) * 1024)
    rig.stop()  # so that memory which the snapshot left behind cannot hide any growth
    web = rig.http()

    def download():
        with web.stream("GET", f"{path}/download") as reply:
            assert sum(map(len, reply.iter_raw())) == 1024 * MIB

    added = added_peak_mib(rig.daemon_pid, lambda: benchmark.pedantic(download, rounds=1))
    figure("1 GiB download, MiB added to the daemon's peak", added, at_most=32)
