"""Takes forgotten text out of the files that it was published to, or names the conflict."""

import logging
from pathlib import Path

import msgspec

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.features.learning.contract.trials import Candidate, Stage
from persona_tasks.features.learning.trials import guidance

log = logging.getLogger(__name__)


def revert_forgotten(archive: Archive) -> None:
    """A repeat after a crash finds the change undone already, and writes nothing."""
    with archive.tombstones.held_still():  # as publishing does, so neither overtakes the other
        for candidate in archive.catalogue.read(_forgotten):
            archive.catalogue.write(_erase, candidate, has_conflict=not _revert(candidate))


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


def _erase(db: Db, candidate: Candidate, *, has_conflict: bool) -> None:
    if has_conflict:
        values = (candidate.candidate_id, candidate.path)
        db.execute("INSERT OR IGNORE INTO edit_conflicts VALUES (?, ?)", values)
    db.execute("DELETE FROM candidates WHERE id = ?", (candidate.candidate_id,))
    db.execute("INSERT OR IGNORE INTO compaction_due VALUES (1)")
