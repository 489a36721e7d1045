"""Takes secrets out of the history that an agent kept in its private home, so that it resumes."""

import contextlib
import io
import logging
import os
import shutil
import sqlite3
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import zstandard

from persona_tasks.contract.limits import MIB
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.fragments import LineRedactor
from persona_tasks.runner.spool import MAX_LINE_BYTES
from persona_tasks.system.disk import remove_tree
from persona_tasks.system.redaction import Redactor, Secrets

log = logging.getLogger(__name__)

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SECONDS = 15

_Rewrite = Callable[[io.BufferedReader, Redactor], Iterable[bytes]]


def scrub(folder: RunFolder, secrets: Secrets) -> None:
    """The worker must have ended. A history that cannot be scrubbed is not kept."""
    if not secrets or folder.worker.is_symlink():
        return
    try:
        remove_tree(folder.temp)
        if folder.session.exists() and not folder.home.is_symlink():
            # Databases go first, which empties their logs.
            for path in filter(_is_database, _files(folder.home)):
                _scrub_database(path, Redactor(secrets))
            for path in _files(folder.home):
                _scrub_file(path, secrets)
            return
    except (OSError, RecursionError, sqlite3.Error, zstandard.ZstdError):
        log.exception("cannot scrub the history of %s", folder.path.name)
    with contextlib.suppress(OSError):  # without a session, the daemon removes the whole folder
        folder.session.unlink(missing_ok=True)
        remove_tree(folder.home)


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):  # a database's log, which is now gone
                if stat.S_ISREG(path.lstat().st_mode):
                    yield path


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _scrub_file(path: Path, secrets: Secrets) -> None:
    with path.open("rb") as file:
        if file.peek().startswith(_SQLITE_HEADER):
            return
        rewrite: _Rewrite = _lines if path.suffix == ".jsonl" else _bytes
        if file.peek().startswith(zstandard.FRAME_HEADER):
            rewrite = _compressed_lines
        for _ in rewrite(file, trial := Redactor(secrets)):
            pass
        if not trial.count:
            return
        file.seek(0)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.writelines(rewrite(file, Redactor(secrets)))
    shutil.copystat(path, draft.name)
    os.replace(draft.name, path)


def _bytes(file: io.BufferedReader, redactor: Redactor) -> Iterable[bytes]:
    return redactor.stream(iter(partial(file.read, MIB), b""))


def _lines(file: io.BufferedReader, redactor: Redactor) -> Iterator[bytes]:
    lines = LineRedactor[None](redactor, clock=lambda: 0)
    for line in iter(partial(file.readline, MAX_LINE_BYTES), b""):
        yield from (ready for _, ready in lines.add(None, line))
    yield from (ready for _, ready in lines.release(everything=True))


def _compressed_lines(file: io.BufferedReader, redactor: Redactor) -> Iterator[bytes]:
    """A frame for each line, since DSH wants its first line in a frame of its own."""
    text = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    lines = _lines(io.BufferedReader(text), redactor)
    return map(zstandard.ZstdCompressor(write_checksum=True).compress, lines)


def _scrub_database(path: Path, redactor: Redactor) -> None:
    for beside in (Path(f"{path}-{end}") for end in ("wal", "shm", "journal")):
        if beside.is_symlink() or not beside.is_file():
            remove_tree(beside)
    give_up_at = time.monotonic() + _SQLITE_SECONDS
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.set_progress_handler(lambda: time.monotonic() > give_up_at, 100_000)
        db.create_function("redact", 1, redactor.redact, deterministic=True)
        columns = db.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND t.rootpage"
        ).fetchall()
        for table, column in (map(_quoted, names) for names in columns):
            stored = f"CAST({column} AS BLOB)"
            for kind in ("text", "blob"):
                db.execute(
                    f"UPDATE {table} SET {column} = CAST(redact({stored}) AS {kind}) WHERE CASE "
                    f"WHEN typeof({column}) = '{kind}' AND length({stored}) "
                    f"THEN redact({stored}) != {stored} END"
                )
        db.execute("VACUUM")  # free pages hold what was overwritten
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
