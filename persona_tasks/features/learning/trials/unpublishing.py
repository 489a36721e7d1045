"""Takes forgotten text out of the files that it was published to, or names the conflict."""

import contextlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path

import msgspec

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.forgetting import EditConflict
from persona_tasks.features.learning.contract.trials import Candidate, Stage
from persona_tasks.features.learning.trials import guidance

log = logging.getLogger(__name__)


def revert_forgotten(archive: Archive) -> None:
    """A repeat after a crash finds the change undone already, and writes nothing."""
    with archive.tombstones.held_still():  # as publishing does, so neither overtakes the other
        for candidate in archive.catalogue.read(_forgotten):
            conflict = None if _revert(candidate) else _conflict(candidate)
            archive.catalogue.write(_erase, candidate, conflict)


def conflicts_ahead(published: Iterable[Candidate]) -> list[EditConflict]:
    """Those that a forget of these would meet. Give the latest first. It writes nothing."""
    found, texts = [], dict[str | None, str | None]()
    for candidate in published:
        try:
            if candidate.path not in texts:
                texts[candidate.path] = guidance.read(Path(str(candidate.path)))
            texts[candidate.path] = guidance.without(candidate, texts[candidate.path])
        except (TaskError, OSError):
            found.append(_conflict(candidate))
    return found


def _conflict(candidate: Candidate) -> EditConflict:
    current = ""
    with contextlib.suppress(TaskError, OSError):  # then only the file can be named
        current = guidance.read(Path(str(candidate.path))) or ""
    numbers, lines = guidance.lines_left(candidate, current), current.split("\n")
    texts = [lines[number - 1].rstrip("\r") for number in numbers]
    return EditConflict(candidate.candidate_id, str(candidate.path), numbers, texts)


def _forgotten(db: Db) -> list[Candidate]:
    """The latest first, since it may build on the others."""
    found = db.execute(
        "SELECT body FROM candidates CROSS JOIN tombstones ON node = id ORDER BY number DESC"
    )
    return [msgspec.json.decode(body, type=Candidate) for (body,) in found]


def _revert(candidate: Candidate) -> bool:
    try:
        guidance.remove_draft(candidate)
        current = guidance.read(Path(str(candidate.path)))
        is_undone = guidance.version_of(current) == candidate.reverts_to
        if candidate.stage is Stage.REVERTING and is_undone:
            return True
        if (wanted := guidance.without(candidate, current)) != current:
            guidance.replace(candidate, current, wanted)
    except (TaskError, OSError):
        log.exception("the text of %s stays in its file", candidate.candidate_id)
        return False
    return True


def _erase(db: Db, candidate: Candidate, conflict: EditConflict | None) -> None:
    if conflict:
        values = (conflict.candidate_id, conflict.path, json.dumps(conflict.lines))
        db.execute("INSERT OR IGNORE INTO edit_conflicts VALUES (?, ?, ?)", values)
    db.execute("DELETE FROM candidates WHERE id = ?", (candidate.candidate_id,))
    db.execute("INSERT OR IGNORE INTO compaction_due VALUES (1)")
