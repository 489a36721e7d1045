"""The simulated disk loses what a real one may, and refuses what it does not understand."""

import math
import sys
from random import Random

import pytest

from tests.crash import strace
from tests.crash.disk import ROOT, Disk, Naming, Sync, Write, by_chance, lose_all
from tests.crash.recording import Recording, SimulatorError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has strace")

OPENING = """
import mmap, os, sys
root = sys.argv[1]
a, b = root + "/a", root + "/b"
folder = os.open(root, os.O_RDONLY)
fd = os.open(a, os.O_RDWR | os.O_CREAT)
os.write(fd, b"one")
"""


def record(tmp_path, program):
    root, log = tmp_path / "root", tmp_path / "log"
    root.mkdir()
    strace.trace([sys.executable, "-S", "-c", OPENING + program, root], log, cwd=tmp_path)
    return Recording(strace.read_calls(log.read_text().splitlines()), root, tmp_path / "journal")


@pytest.mark.parametrize(
    ("program", "left"),
    [
        ("os.fsync(fd)", {}),
        ("os.fsync(folder)", {"a": b""}),
        ("os.fsync(fd); os.fsync(folder); os.pwrite(fd, b'two', 1)", {"a": b"one"}),
        ("os.fsync(fd); os.fsync(folder); os.ftruncate(fd, 1)", {"a": b"one"}),
        ("os.fsync(fd); os.fsync(folder); os.unlink(a)", {"a": b"one"}),
        ("os.fsync(folder); os.rename(a, b); os.fsync(fd)", {"a": b"one"}),
        ("os.fsync(fd); os.rename(a, b); os.fsync(folder)", {"b": b"one"}),
        ("os.mkdir(b); os.fsync(os.open(b, os.O_RDONLY))", {}),
        ("os.mkdir(b); os.rename(a, b + '/a'); os.fsync(folder)", {"b": {}}),
    ],
)
def test_only_what_was_synced_is_sure_to_last(tmp_path, program, left):
    recording = record(tmp_path, program)
    recording.check_against_real_folder()
    assert recording.disk.image(math.inf, lose_all) == left


@pytest.mark.parametrize(
    "program",
    [
        "os.link(a, b)",
        "os.symlink(a, b)",
        "os.writev(fd, [b'two'])",
        "os.posix_fallocate(fd, 0, 4096)",
        "mmap.mmap(fd, 3)",
        "os.lseek(fd, 1, 0); os.write(fd, b'two')",
        "os.unlink(a); os.write(fd, b'two')",
        "os.rename(a, root + '.outside')",
        "os.chdir(root); os.rename('a', 'b')",
    ],
)
def test_a_call_that_is_not_modelled_is_refused(tmp_path, program):
    with pytest.raises(SimulatorError, match="cannot model"):
        record(tmp_path, program)


def test_a_change_that_the_trace_missed_is_noticed(tmp_path):
    recording = record(tmp_path, "")
    (tmp_path / "root/a").write_bytes(b"two")
    with pytest.raises(SimulatorError, match="differ from the real folder"):
        recording.check_against_real_folder()


def disk_with_a_file(*writes):
    disk = Disk()
    disk.changes = [Naming(ROOT, 0, 0, {"a": 1}), *writes]
    disk.syncs = [Sync(ROOT, 1, 1)]
    return disk


def test_a_sync_covers_no_write_that_overlaps_it():
    disk = disk_with_a_file(Write(1, 2, 2, 0, b"early"), Write(1, 3, 5, 5, b"late"))
    disk.syncs.append(Sync(1, 4, 6))
    assert disk.image(6, lose_all) == {"a": b""}
    assert disk.image(7, lose_all) == {"a": b"early"}


def test_unsynced_writes_are_torn_at_sectors_and_reordered():
    disk = disk_with_a_file(Write(1, 2, 2, 500, b"x" * 24), Write(1, 3, 3, 2000, b"y"))
    random = Random(0)
    found = {disk.image(4, by_chance(random))["a"][500:].rstrip(b"\0") for _ in range(2000)}
    firsts = (b"", b"x" * 12, bytes(12) + b"x" * 12, b"x" * 24)
    assert found == {*firsts, *(first.ljust(1500, b"\0") + b"y" for first in firsts)}
