import contextlib
import os
import sqlite3

import pytest

from persona_tasks import TaskError
from persona_tasks.archive.pack import layout
from persona_tasks.system.redaction import Redactor
from tests.support.archives import append, contents, new_task, open_archive, snapshot
from tests.support.rig import refused


def reopened(archive):
    archive.close()
    return open_archive(archive.home.path)


def test_a_torn_commit_is_dropped_whole_at_every_length(archive):
    task = new_task(archive)
    append(task, b"kept")
    task.record()
    start = task.pack.end
    append(task, b"torn one", b"torn two")
    path = archive.home.pack(task.task_id)
    whole = path.read_bytes()[: task.pack.end]
    for length in range(start, len(whole)):
        path.write_bytes(whole[:length] + bytes(length % 2 * 500))
        archive = reopened(archive)
        recovered = archive.task(task.task_id)
        assert contents(recovered) == [b"prompt", b"kept"]
        assert (recovered.pack.damage, recovered.pack.notes.cursor) == (None, 1)
    append(recovered, b"next")
    assert contents(reopened(archive).task(task.task_id)) == [b"prompt", b"kept", b"next"]


@pytest.mark.parametrize("seal", [False, True])
def test_no_flipped_byte_yields_wrong_content_or_shortens_the_file(archive, seal):
    task = new_task(archive)
    append(task, b"first")
    append(task, b"second")
    if seal:
        task.seal()
    snapshot(task, b"third")
    expected, path = contents(task), archive.home.pack(task.task_id)
    whole, noticed = path.read_bytes()[: task.pack.end], 0
    positions = range(0, len(whole), 3)
    for position in positions:
        flipped = bytearray(whole)
        flipped[position] ^= 0x40
        path.write_bytes(flipped)
        archive = reopened(archive)
        try:
            damaged = archive.task(task.task_id)
            found = contents(damaged)
            assert found == expected or (damaged.pack.damage and found == expected[: len(found)])
            noticed += damaged.pack.damage is not None
        except TaskError as error:
            assert error.code == "TASK_SOURCE_CHANGED" and task.task_id in error.message
            noticed += 1
        assert path.read_bytes() == flipped
    assert noticed > len(positions) * 0.95  # zstd ignores a few bits of each frame's header


def test_damage_before_a_valid_commit_is_not_mistaken_for_a_torn_tail(archive):
    task = new_task(archive)
    start = task.pack.end
    append(task, b"damaged")
    append(task, b"survives")
    path = archive.home.pack(task.task_id)
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"junk")
    recovered = reopened(archive).task(task.task_id)
    reader = recovered.reader()
    assert reader.read(reader.document(2)) == b"survives"
    with refused("TASK_SOURCE_CHANGED", "damaged"):
        reader.document(1)
    with refused("TASK_SOURCE_CHANGED"):
        append(recovered, b"more")


def test_counters_catch_up_with_the_pack(archive):
    task = new_task(archive)
    append(task, b"12345")
    archive = reopened(archive)
    assert archive.task(task.task_id).pack.totals.events == 1
    assert archive.budget.used == archive.row(task.task_id).used_bytes == 6 + 5 + 2 * 8


def test_a_failed_snapshot_leaves_no_bytes_and_no_charge(archive):
    task = new_task(archive)
    used, path = archive.budget.used, archive.home.pack(task.task_id)
    before = path.read_bytes()

    def pieces():
        yield os.urandom(3_000_000)
        raise OSError

    with contextlib.suppress(OSError):
        task.add_snapshot("f", layout.Fingerprint(4_000_000, 1, 1, 1), pieces(), Redactor({}))
    assert (path.read_bytes(), archive.budget.used) == (before, used)


def test_newer_formats_are_refused(archive, monkeypatch):
    with monkeypatch.context() as newer_release:
        newer_release.setattr(layout, "VERSION", layout.VERSION + 1)
        task_id = new_task(archive).task_id
    archive = reopened(archive)
    with refused("TASK_STORAGE", "Upgrade"):
        archive.task(task_id).reader()
    archive.close()
    with contextlib.closing(sqlite3.connect(archive.home.catalogue)) as db:
        db.execute("PRAGMA user_version = 999")
    with refused("TASK_STORAGE", "Upgrade"):
        open_archive(archive.home.path)


def test_a_forgotten_pack_that_is_not_yet_erased_is_not_logged_as_damaged(archive, caplog):
    task = new_task(archive)
    append(task, b"more than its row knows")
    archive.tombstones.forget([task.task_id])
    with open(archive.home.pack(task.task_id), "ab") as pack:
        pack.write(b"torn")
    reopened(archive).close()
    assert caplog.records == []
