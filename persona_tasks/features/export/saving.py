"""Puts an export on disk whole or not at all, and never in the place of something else."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.drafts import drafting
from persona_tasks.features.export.bundle import members
from persona_tasks.features.export.formats import Format
from persona_tasks.features.export.source import ExportedTask
from persona_tasks.home import Home
from persona_tasks.system.disk import remove_tree, sync_folder, write_new


def check_target(target: Path, home: Home) -> None:
    if os.path.lexists(target):
        raise _taken(target)
    folder = Path(os.path.realpath(target.parent))
    if not folder.is_dir():
        raise TaskError(Code.INVALID, f"There is no folder {folder}. Make it, or choose another.")
    if home.holds(target):
        raise TaskError(
            Code.INVALID,
            "A forget would miss an export inside the home folder. Give --output a path outside.",
        )


def save_file(source: ExportedTask, form: Format, target: Path, home: Home | None = None) -> None:
    with _drafting(source, target, home) as draft:
        write_new(draft, form.blocks(source))


def save_folder(source: ExportedTask, target: Path, home: Home | None = None) -> None:
    with _drafting(source, target, home) as draft:
        draft.mkdir(0o700)
        folders = {draft}
        for member in members(source):
            path = draft / member.path
            path.parent.mkdir(0o700, exist_ok=True)
            folders.add(path.parent)
            write_new(path, member.pieces)
        for folder in folders:
            sync_folder(folder)


@contextlib.contextmanager
def _drafting(source: ExportedTask, target: Path, home: Home | None) -> Iterator[Path]:
    try:
        with drafting(target.parent, home) as draft:
            yield draft
            source.refuse_if_forgotten()
            _publish(draft, target)
    except FileExistsError:
        raise _taken(target) from None
    except OSError as error:  # its own text could name a snapshot
        raise TaskError(
            Code.STORAGE, f"Cannot write {target} ({error.strerror}). Choose another place."
        ) from None


def _publish(draft: Path, target: Path) -> None:
    # A rename would replace what has appeared meanwhile, so the name is claimed first.
    if draft.is_dir():
        target.mkdir(0o700)
    else:
        target.touch(0o600, exist_ok=False)
    try:
        draft.rename(target)
        sync_folder(target.parent)
    except BaseException:
        remove_tree(target)
        raise


def _taken(target: Path) -> TaskError:
    return TaskError(Code.INVALID, f"{target} exists. Remove it, or give --output another name.")
