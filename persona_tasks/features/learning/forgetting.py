"""What forgetting and repair must know of learning's tables. Triggers do the erasing itself."""

import json
from collections import Counter
from collections.abc import Iterable

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.forgetting import EditConflict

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
_TABLES = """
goals reflections rings signals lessons evidence events changes distillations forget_requests links
uses recalled exposures learning_calls unexamined candidates trials trial_runs later_tasks
edit_conflicts
""".split()  # noqa: SIM905
_EXPOSED = """
SELECT task_id FROM exposures WHERE lesson_id IN (SELECT value FROM json_each(?1))
UNION SELECT task_id FROM events JOIN exposures USING (lesson_id) JOIN tasks USING (task_id)
WHERE events.id IN (SELECT value FROM json_each(?1))
    AND json_extract(body, '$.after.belief') = 'refuted'
    AND created_at >= json_extract(body, '$.at')
"""


def is_record_id(node: str) -> bool:
    return node.partition("-")[0] in _COUNTED


def is_lesson_id(node: str) -> bool:
    return node.startswith("lesson-")


def is_or_was_lesson(db: Db, node: str) -> bool:
    query = "SELECT 1 FROM lessons WHERE id = ?1 UNION SELECT 1 FROM tombstones WHERE node = ?1"
    return is_lesson_id(node) and db.execute(query, (node,)).fetchone() is not None


def counts(nodes: Iterable[str]) -> dict[str, int]:
    kinds = Counter(node.partition("-")[0] for node in nodes)
    return {kind: kinds[kind] for kind in _COUNTED if kind in kinds}


def expose(db: Db, task_id: str, lesson_ids: Iterable[str]) -> None:
    pairs = [(lesson_id, task_id) for lesson_id in lesson_ids]
    db.executemany("INSERT OR IGNORE INTO exposures VALUES (?, ?)", pairs)


def exposed(db: Db, nodes: Iterable[str]) -> set[str]:
    """The tasks that hold one of these lessons, refutations or published texts; and follow-ups."""
    erased = set(nodes)
    found = db.execute(_EXPOSED, (json.dumps(list(erased)),))
    derived = provenance.reach(db, [task_id for (task_id,) in found])
    return set(filter(ids.is_task_id, derived)) - erased


def reach_with_exposed(db: Db, seeds: Iterable[str]) -> set[str]:
    """An exposed task can take further lessons with it, which expose further tasks."""
    reached = provenance.reach(db, seeds)
    while more := exposed(db, reached):
        reached |= provenance.reach(db, more)
    return reached


def has_accepted(db: Db, nodes: Iterable[str]) -> bool:
    query = (
        "SELECT 1 FROM lessons WHERE id IN (SELECT value FROM json_each(?)) "
        "AND lifecycle NOT IN ('proposed', 'rejected')"
    )
    lesson_ids = json.dumps(list(filter(is_lesson_id, nodes)))
    return db.execute(query, (lesson_ids,)).fetchone() is not None


def published_paths(db: Db, nodes: Iterable[str]) -> list[str]:
    found = db.execute(
        "SELECT DISTINCT path FROM candidates WHERE id IN (SELECT value FROM json_each(?)) "
        "AND stage IN ('approved', 'applied', 'reverting') AND path NOT NULL",
        (json.dumps([node for node in nodes if node.startswith("candidate-")]),),
    )
    return [path for (path,) in found]


def edit_conflicts(db: Db) -> list[EditConflict]:
    return [EditConflict(*row) for row in db.execute("SELECT * FROM edit_conflicts")]


def is_compaction_due(db: Db) -> bool:
    unreverted = "SELECT 1 FROM candidates CROSS JOIN tombstones ON node = id"
    return db.execute(f"SELECT 1 FROM compaction_due UNION ALL {unreverted}").fetchone() is not None


def rebuild_index(db: Db) -> None:
    """FTS5 only marks a deleted row, and keeps its words."""
    db.execute("INSERT INTO lesson_words (lesson_words) VALUES ('rebuild')")


def note_compacted(db: Db) -> None:
    db.execute("DELETE FROM compaction_due")


def copy_tables(old: Db, new: Db) -> bool:
    """All of them or, if one cannot be read, none."""
    present = {name for (name,) in old.execute("SELECT name FROM sqlite_schema")}
    provenance.edges(old)  # without these, a lesson would outlive its forgotten source
    contents = {}
    for table in filter(present.__contains__, (*_TABLES, "lesson_words")):  # an older one has fewer
        stored = [column["name"] for column in new.execute(f"PRAGMA table_info({table})")]
        columns = ["rowid", *stored] if table == "lesson_words" else stored
        names = ", ".join(columns)
        insert = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"
        contents[insert] = list(map(tuple, old.execute(f"SELECT {names} FROM {table}")))
    for insert, values in contents.items():
        new.executemany(insert, values)
    return True
