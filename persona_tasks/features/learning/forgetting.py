"""Learning's part in a forget. The catalogue's triggers do the erasing itself."""

import json
from collections import Counter
from collections.abc import Collection, Iterable

from msgspec import structs

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.forgetting import EditConflict, Reach, Targets, Unfinished
from persona_tasks.features.learning.contract.records import ForgetRequest
from persona_tasks.features.learning.contract.trials import Candidate
from persona_tasks.features.learning.tables import FORGET_REQUESTS
from persona_tasks.features.learning.trials.tables import CANDIDATES
from persona_tasks.features.learning.trials.unpublishing import conflicts_ahead, revert_forgotten
from persona_tasks.forget.hooks import ForgetHooks

_COUNTED = (
    "lesson",
    "evidence",
    "event",
    "change",
    "goal",
    "reflection",
    "ring",
    "signal",
    "candidate",
    "trial",
)
_EXPOSED = """
SELECT task_id FROM exposures WHERE lesson_id IN (SELECT value FROM json_each(?1))
UNION SELECT task_id FROM events JOIN exposures USING (lesson_id) JOIN tasks USING (task_id)
WHERE events.id IN (SELECT value FROM json_each(?1))
    AND json_extract(body, '$.after.belief') = 'refuted'
    AND created_at >= json_extract(body, '$.at')
"""


class LearningForgetHooks(ForgetHooks):
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def has_record(self, db: Db, node: str) -> bool:
        return is_or_was_lesson(db, node)

    def is_work(self, node: str) -> bool:
        return node.partition("-")[0] in _COUNTED

    def exposed_tasks(self, db: Db, nodes: Collection[str]) -> set[str]:
        """Those that hold one of these lessons, refutations or published texts; and follow-ups."""
        found = db.execute(_EXPOSED, (json.dumps(list(nodes)),))
        derived = provenance.reach(db, [task_id for (task_id,) in found])
        return set(filter(ids.is_task_id, derived)).difference(nodes)

    def needs_owner(self, db: Db, nodes: Collection[str]) -> bool:
        return _has_accepted(db, nodes) or bool(_published(db, nodes))

    def ask_owner(self, targets: Targets, seeds: Collection[str]) -> bool:
        """The request derives from its target, so the forget itself takes it out of the inbox."""
        catalogue = self._archive.catalogue
        if all(each.targets != targets for each in catalogue.read(FORGET_REQUESTS.select)):
            request = ForgetRequest(ids.mint("request"), targets, ids.now())
            catalogue.write(FORGET_REQUESTS.put, request, seeds)
        return True

    def describe(self, reach: Reach, nodes: Collection[str]) -> Reach:
        read = self._archive.catalogue.read
        conflicts = [each for each in read(edit_conflicts) if each.candidate_id in nodes]
        published = read(_published, nodes)
        ahead = [each for each in published if each.candidate_id not in self._archive.tombstones]
        conflicts += conflicts_ahead(ahead)
        stuck = {each.candidate_id for each in conflicts}
        paths = {str(each.path) for each in published if each.candidate_id not in stuck}
        return structs.replace(
            reach,
            erased_lesson_ids=sorted(filter(_is_lesson_id, nodes)),
            erased_counts=_counts(nodes),
            published_paths=sorted(paths),
            edit_conflicts=conflicts,
            out_of_reach=reach.out_of_reach + (["published_files"] if conflicts else []),
        )

    def before_compaction(self) -> None:
        revert_forgotten(self._archive)

    def unfinished(self, reach: Reach) -> list[Unfinished]:
        archive = self._archive
        remains = archive.catalogue.read(_words_remain) or archive.tombstones.catalogue_is_behind
        return [Unfinished(None, "COMPACTION_DUE")] if reach.erased_counts and remains else []


def is_or_was_lesson(db: Db, node: str) -> bool:
    query = "SELECT 1 FROM lessons WHERE id = ?1 UNION SELECT 1 FROM tombstones WHERE node = ?1"
    return _is_lesson_id(node) and db.execute(query, (node,)).fetchone() is not None


def _is_lesson_id(node: str) -> bool:
    return node.startswith("lesson-")


def _counts(nodes: Iterable[str]) -> dict[str, int]:
    kinds = Counter(node.partition("-")[0] for node in nodes)
    return {kind: kinds[kind] for kind in _COUNTED if kind in kinds}


def _has_accepted(db: Db, nodes: Iterable[str]) -> bool:
    query = (
        "SELECT 1 FROM lessons WHERE id IN (SELECT value FROM json_each(?)) "
        "AND lifecycle NOT IN ('proposed', 'rejected')"
    )
    lesson_ids = json.dumps(list(filter(_is_lesson_id, nodes)))
    return db.execute(query, (lesson_ids,)).fetchone() is not None


def _published(db: Db, nodes: Iterable[str]) -> list[Candidate]:
    """The latest first."""
    return CANDIDATES.select(
        db,
        "WHERE id IN (SELECT value FROM json_each(?)) "
        "AND stage IN ('approved', 'applied', 'reverting') AND path NOT NULL ORDER BY number DESC",
        json.dumps([node for node in nodes if node.startswith("candidate-")]),
    )


def edit_conflicts(db: Db) -> list[EditConflict]:
    found = db.execute("SELECT * FROM edit_conflicts")
    return [EditConflict(each, path, json.loads(lines)) for each, path, lines in found]


def _words_remain(db: Db) -> bool:
    """Whether the catalogue's files still hold an erased record."""
    unreverted = "SELECT 1 FROM candidates CROSS JOIN tombstones ON node = id"
    return db.execute(f"SELECT 1 FROM compaction_due UNION ALL {unreverted}").fetchone() is not None
