"""What learning needs of the tasks that are pruned."""

import json
from collections.abc import Collection

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import Span
from persona_tasks.contract import ids
from persona_tasks.prune.hooks import PruneHooks

_CITING = ("evidence", "signals", "rings", "reflections", "changes", "events", "candidates")
_CITATIONS = """
SELECT DISTINCT json_extract(value, '$.taskId'), json_extract(value, '$.documentId'),
    coalesce(json_extract(value, '$.from'), 0), json_extract(value, '$.to')
FROM {table}, json_tree(body)
WHERE body LIKE '%"documentId"%' AND type = 'object' AND json_extract(value, '$.to')
    AND json_extract(value, '$.taskId') IN (SELECT value FROM json_each(?))
"""
_IN_USE = """
SELECT task_id FROM unexamined
UNION SELECT task_id FROM trial_runs
WHERE trial_id IN (SELECT id FROM trials WHERE state = 'running')
"""


class LearningPruneHooks(PruneHooks):
    is_on = True

    def tasks_in_use(self, db: Db) -> set[str]:
        return {task_id for (task_id,) in db.execute(_IN_USE)} if self.is_on else set()

    def cited_ranges(self, db: Db, task_ids: Collection[str]) -> list[tuple[str, Span]]:
        wanted = (json.dumps(list(task_ids)),)
        return [
            (task_id, Span(ordinal, start, end))
            for table in _CITING
            for task_id, document_id, start, end in db.execute(
                _CITATIONS.format(table=table), wanted
            )
            if document_id and (ordinal := ids.ordinal_of(task_id, document_id)) is not None
        ]

    def on_prune(self, db: Db, task_id: str) -> None:
        db.execute("DELETE FROM unexamined WHERE task_id = ?", (task_id,))
