"""What other systems do to the installed files, and to a sync."""

import errno
import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import persona_tasks
from persona_tasks.archive.catalogue.database import Catalogue
from persona_tasks.runner import main
from persona_tasks.runner.folder import RunFolder
from persona_tasks.system import disk

F_FULLFSYNC = 51
OPEN = """
import pathlib, sys
from persona_tasks.archive.catalogue import database
assert pathlib.Path(database.__file__).is_relative_to(pathlib.Path.cwd())
database.Catalogue(pathlib.Path(sys.argv[1])).close()
"""


def schema(path):
    with closing(sqlite3.connect(path)) as db:
        version = db.execute("PRAGMA user_version").fetchone()
        return version, db.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()


def test_stray_files_among_the_migrations_are_ignored(tmp_path):
    installed = tmp_path / "persona_tasks"
    shutil.copytree(Path(persona_tasks.__file__).parent, installed)
    folder = installed / "archive/catalogue/migrations"
    for name in (".DS_Store", "._001_tasks.sql", "001_tasks 2.sql", "006_remote.sql~", "Thumbs.db"):
        (folder / name).write_bytes(b"\0\5\x16\7\xff")
    Catalogue(tmp_path / "clean").close()
    expected = schema(tmp_path / "clean")
    for name in ("clean", "new"):
        subprocess.run([sys.executable, "-c", OPEN, name], cwd=tmp_path, check=True)
        assert schema(tmp_path / name) == expected


class Mac:
    """The two sync calls of macOS. It records which files each was given."""

    def __init__(self, monkeypatch):
        self.full, self.plain, self.full_error, self.plain_error = [], [], None, None
        monkeypatch.setattr(sys, "platform", "darwin")
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", self.fcntl)
        monkeypatch.setattr(os, "fsync", lambda fd: self.sync(fd, self.plain, self.plain_error))

    def fcntl(self, fd, command):
        assert command == F_FULLFSYNC
        self.sync(fd, self.full, self.full_error)

    def sync(self, fd, synced, error):
        if error:
            raise OSError(error, os.strerror(error))
        synced.append(os.fstat(fd).st_ino)


@pytest.fixture
def mac(tmp_path, monkeypatch):
    yield Mac(monkeypatch)
    monkeypatch.undo()


def inodes(*paths):
    return [path.stat().st_ino for path in paths]


def save(path):
    with disk.replacing(path) as fd:
        disk.write_at(fd, b"saved", 0)


def test_on_macos_a_claim_and_its_folder_get_past_the_drives_cache(mac, tmp_path):
    folder = RunFolder(tmp_path)
    main._claim(folder, 60)
    assert (mac.full, mac.plain) == (inodes(folder.claim, tmp_path), [])


@pytest.mark.parametrize("refusal", [errno.ENOTSUP, errno.EINVAL, errno.ENOTTY])
def test_a_file_system_without_full_sync_gets_a_plain_one(mac, tmp_path, refusal):
    mac.full_error = refusal
    save(tmp_path / "file")
    assert mac.plain == inodes(tmp_path / "file", tmp_path)


def test_a_failed_write_is_never_taken_for_a_refusal(mac, tmp_path):
    mac.full_error = errno.EIO
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        save(tmp_path / "file")
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        disk.sync_folder(tmp_path)
    assert os.listdir(tmp_path) == []


def test_a_folder_that_cannot_be_synced_is_no_error_but_a_file_is(mac, tmp_path):
    mac.full_error = mac.plain_error = errno.EINVAL
    disk.sync_folder(tmp_path)
    with pytest.raises(OSError, match=os.strerror(errno.EINVAL)):
        save(tmp_path / "file")
