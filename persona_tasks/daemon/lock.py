"""Makes a process the home's one writer, and finishes a repair that a crash cut short."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from persona_tasks.archive.catalogue.database import (
    needs_salvage,
)
from persona_tasks.archive.reserve import is_disk_full
from persona_tasks.contract.errors import Code, TaskError, storage_error
from persona_tasks.drafts import remove_leftovers
from persona_tasks.home import Home
from persona_tasks.runner import scratch
from persona_tasks.runner.identity import refuse_inside_worker
from persona_tasks.system.disk import TEMPORARY_SUFFIX, remove_tree, sync_folder


@contextlib.contextmanager
def writer_lock(home: Home) -> Iterator[None]:
    """Hold the lock, and report what the disk refuses meanwhile as a TaskError."""
    refuse_inside_worker()
    home.create()
    try:
        with FileLock(home.lock, mode=0o600, blocking=False):
            _clear_up_after_crash(home)
            yield
    except Timeout:
        raise TaskError(
            Code.WRITER_LOCKED,
            f"A daemon is using {home.path}. Use that one, or run `persona-tasks stop`.",
        ) from None
    except sqlite3.DatabaseError as error:
        if is_disk_full(error):
            raise storage_error(error) from error
        raise needs_salvage(home.catalogue, str(error)) from error
    except OSError as error:
        raise storage_error(error) from error


def _clear_up_after_crash(home: Home) -> None:
    finish_salvage(home)
    finish_restore(home)
    for path in (home.ledger, home.access):
        path.with_name(path.name + TEMPORARY_SUFFIX).unlink(missing_ok=True)
    remove_leftovers(home)


def finish_restore(home: Home) -> None:
    """Drop a restore that was still being unpacked, and complete one that was ready.

    Every step can be repeated after a crash.
    """
    remove_tree(home.unpacking)
    if not home.restored.exists():
        return
    ready = Home(home.restored)
    if ready.packs.exists():
        for task_id in scratch.task_ids(home) - set(ready.pack_ids()):
            scratch.erase(home, task_id)
        for path in (*home.runs.iterdir(), *home.catalogue_files, home.search, home.packs):
            remove_tree(path)
        for folder in (home.scratch, home.runs, home.path):
            sync_folder(folder)
        ready.packs.rename(home.packs)
    for new, old in ((ready.catalogue, home.catalogue), (ready.config, home.config)):
        if new.exists() and not old.exists():
            new.rename(old)
    sync_folder(home.path)
    remove_tree(ready.path)
    sync_folder(home.path)


def finish_salvage(home: Home) -> None:
    """Drop a catalogue that was still being filled, and put one that was ready in its place.

    Every step can be repeated after a crash.
    """
    draft, ready = salvage_stages(home)
    for leftover in home.path.glob(f"{draft.name}*"):  # it holds text, and no forget sees it
        leftover.unlink()
    if ready.exists():
        for path in home.catalogue_files:
            path.unlink(missing_ok=True)
        sync_folder(home.path)
        ready.rename(home.catalogue)
        sync_folder(home.path)


def salvage_stages(home: Home) -> tuple[Path, Path]:
    return home.catalogue.with_suffix(".new"), home.catalogue.with_suffix(".ready")
