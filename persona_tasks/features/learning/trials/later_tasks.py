"""Which version of a published file later tasks started with, and how they ended."""

import json
import logging
from pathlib import Path

import msgspec

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.features.learning.contract.trials import Candidate, LaterTask, Stage
from persona_tasks.features.learning.lessons import wording
from persona_tasks.features.learning.trials import guidance
from persona_tasks.features.learning.trials.following import has_followed
from persona_tasks.features.learning.trials.tables import CANDIDATES, UNFORGOTTEN

log = logging.getLogger(__name__)

_LATEST = 100
_ENDED_UNREAD = (
    "SELECT task_id, candidate_id FROM later_tasks CROSS JOIN tasks USING (task_id) "
    "WHERE NOT is_read AND capture IN ('complete', 'incomplete')"
)


def note_start(archive: Archive, receipt: Receipt) -> None:
    found = archive.catalogue.read(_in_reach, receipt.workspace) if receipt.workspace else []
    latest = {candidate.path: candidate for candidate in found}
    started = []
    for candidate in found:
        if candidate.stage is Stage.APPLIED or latest[candidate.path] is candidate:
            try:
                current = guidance.read(Path(str(candidate.path)))
                started.append((candidate, guidance.version_of(current)))
            except (TaskError, OSError):
                log.exception("cannot read the file of %s", candidate.candidate_id)

    def write(db: Db) -> None:
        for candidate, version in started:
            text = "reverted"
            if candidate.stage is Stage.APPLIED:
                text = "published" if version == candidate.sha256 else "edited"
                provenance.expose(db, receipt.task_id, [candidate.candidate_id])
            db.execute(
                "INSERT OR IGNORE INTO later_tasks (task_id, candidate_id, version, text) "
                f"SELECT ?, id, ?, ? FROM candidates WHERE id = ? AND {UNFORGOTTEN}",
                (receipt.task_id, version, text, candidate.candidate_id),
            )

    if started:
        archive.catalogue.write(write)


def read_ended(archive: Archive) -> None:
    """Look for signs that each task followed the guidance, once it has ended."""
    read = archive.catalogue.read
    for task_id, candidate_id in read(lambda db: db.execute(_ENDED_UNREAD).fetchall()):
        followed = None
        try:
            if marker := read(CANDIDATES.get, candidate_id).followed_if:
                followed = has_followed(archive.task(task_id).reader(), marker)[0]
        except (TaskError, OSError):
            log.exception("cannot tell whether %s followed %s", task_id, candidate_id)
        archive.catalogue.write(_note_followed, task_id, candidate_id, followed)


def later_tasks(db: Db, candidate_id: str) -> list[LaterTask]:
    found = db.execute(
        "SELECT later.task_id AS taskId, version, text, status, followed, validity, "
        "rings.state AS ringState FROM later_tasks AS later CROSS JOIN tasks USING (task_id) "
        "LEFT JOIN rings ON rings.task_id = later.task_id "
        "WHERE candidate_id = ? ORDER BY later.number DESC LIMIT ?",
        (candidate_id, _LATEST),
    )
    return msgspec.convert(list(map(dict, found)), list[LaterTask], strict=False)


def _in_reach(db: Db, workspace: str) -> list[Candidate]:
    return CANDIDATES.select(
        db,
        "WHERE project IN (SELECT value FROM json_each(?)) AND applied_at AND path NOT NULL "
        "ORDER BY applied_at",
        json.dumps(wording.places(workspace, None)),
    )


def _note_followed(db: Db, task_id: str, candidate_id: str, followed: bool | None) -> None:
    db.execute(
        "UPDATE later_tasks SET is_read = 1, followed = ? WHERE task_id = ? AND candidate_id = ?",
        (followed, task_id, candidate_id),
    )
