"""Whether a candidate's lesson has changed under it. If it is published, the owner is asked."""

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.terms import Belief, Lifecycle
from persona_tasks.features.learning.contract.trials import Candidate, Doubt, Stage
from persona_tasks.features.learning.files.entries import one_line
from persona_tasks.features.learning.lessons import claims
from persona_tasks.features.learning.store import Tx
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.features.learning.trials import tables
from persona_tasks.features.learning.trials.tables import CANDIDATES, UNFORGOTTEN

OUTDATED = "Its lesson has been reworded since. Make a new candidate from today's words."


def is_outdated(db: Db, candidate: Candidate) -> bool:
    """Whether its lesson has been reworded since it was made."""
    lesson = LESSONS.find(db, candidate.lesson_id or "")
    return lesson is not None and _is_reworded(db, lesson, candidate, candidate.created_at)


def doubt_about(db: Db, candidate: Candidate) -> Doubt | None:
    """Why a published change may no longer belong there, unless the owner has kept it since."""
    lesson = LESSONS.find(db, candidate.lesson_id or "")
    if lesson is None or not _is_in_effect(db, candidate):
        return None
    since = candidate.kept_at or candidate.created_at
    changed = claims.changed_since(db, lesson, since)
    applying: dict[Doubt, bool] = {
        "refuted": "belief" in changed and lesson.belief is Belief.REFUTED,
        "retired": "lifecycle" in changed and lesson.lifecycle is not Lifecycle.CURRENT,
        "reworded": is_outdated(db, candidate) and _is_reworded(db, lesson, candidate, since),
        "contested": "belief" in changed and lesson.belief is Belief.CONTESTED,
    }
    return next((doubt for doubt, applies in applying.items() if applies), None)


def doubted(db: Db) -> list[Candidate]:
    """The latest first, since that is the order in which they can be reverted."""
    clause = f"WHERE stage = 'applied' AND {UNFORGOTTEN} ORDER BY applied_at DESC"
    return [each for each in CANDIDATES.select(db, clause) if doubt_about(db, each)]


def keep(tx: Tx, candidate_id: str) -> None:
    """The owner's answer that it stays. A further change of its lesson asks again."""
    candidate = tables.candidate(tx.db, candidate_id)
    if candidate.stage is not Stage.APPLIED:
        raise TaskError(
            Code.LEARN_INVALID_TRANSITION,
            f"{candidate_id} is {candidate.stage}, so there is nothing to keep.",
        )
    CANDIDATES.put(tx.db, structs.replace(candidate, kept_at=tx.now))


def _is_in_effect(db: Db, candidate: Candidate) -> bool:
    hint = LESSONS.find(db, candidate.hint_lesson_id or "")
    return candidate.stage is Stage.APPLIED and (not hint or hint.lifecycle is Lifecycle.CURRENT)


def _is_reworded(db: Db, lesson: Lesson, candidate: Candidate, since: int) -> bool:
    """A title counts too where the candidate adds it to its file."""
    title = one_line(claims.changed_since(db, lesson, since).get("title", lesson.title))
    old, new = (one_line(text or "").count(title) for text in (candidate.base_text, candidate.text))
    is_retitled = new > old and title != one_line(lesson.title)
    return is_retitled or claims.is_reworded_since(db, lesson, since)
