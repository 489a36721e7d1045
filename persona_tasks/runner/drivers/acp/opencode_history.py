"""Reads a turn from OpenCode's database.

Over ACP, OpenCode gives the tokens of its last model call only, and a reply that the model's
length limit cut ends like any other.
"""

import contextlib
import sqlite3
from pathlib import Path
from typing import NamedTuple

from persona_tasks.contract.records import TokenUsage
from persona_tasks.runner.folder import Spec
from persona_tasks.runner.worker import Worker

AGENT_NAME = "OpenCode"

# Each model call is an assistant message, in the session or in one of its subagents'.
_CALLS = """
WITH RECURSIVE family(id) AS (
    VALUES (:session_id)
    UNION SELECT session.id FROM session JOIN family ON session.parent_id = family.id
)
SELECT
    session_id,
    json_extract(data, '$.finish'),
    json_extract(data, '$.tokens.input') + json_extract(data, '$.tokens.cache.write')
        + json_extract(data, '$.tokens.cache.read'),
    json_extract(data, '$.tokens.output') + json_extract(data, '$.tokens.reasoning'),
    json_extract(data, '$.tokens.cache.read')
FROM message
WHERE session_id IN family AND time_created >= :since AND json_extract(data, '$.role') = 'assistant'
ORDER BY time_created, id
"""


class StoredTurn(NamedTuple):
    usage: TokenUsage | None
    finish: str | None  # why the model ended its last reply


def read_turn(spec: Spec[Worker], session_id: str, since: int) -> StoredTurn | None:
    """What the session did from that time on. None if no database shows it."""
    for path in _databases(spec):
        # Not read-only: that could not recover the log of an OpenCode that was killed.
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db:
            calls = db.execute(_CALLS, {"session_id": session_id, "since": since}).fetchall()
        if finishes := [finish for owner, finish, *_ in calls if owner == session_id]:
            return StoredTurn(_total([counts for _, _, *counts in calls]), finishes[-1])
    return None


def _databases(spec: Spec[Worker]) -> list[Path]:
    variables = spec.environment
    data = variables.get("XDG_DATA_HOME") or Path(variables["HOME"], ".local/share")
    folder = Path(spec.workspace, data, "opencode")
    if chosen := variables.get("OPENCODE_DB"):
        return list(filter(Path.is_file, [folder / chosen]))
    return sorted(filter(Path.is_file, folder.glob("opencode*.db")))  # one for each release channel


def _total(calls: list[list[int]]) -> TokenUsage | None:
    if not all(isinstance(count, int) for counts in calls for count in counts):
        return None
    return TokenUsage(*map(sum, zip(*calls, strict=True)))
