"""OpenCode, whose database has each model call.

Over ACP it gives the tokens of its last call only, and a reply that the model's length limit cut
ends like any other.
"""

import contextlib
import logging
import sqlite3
from pathlib import Path
from typing import Any

from persona_tasks.capture.formats.meter import ModelCall
from persona_tasks.capture.formats.opencode import answer_steps
from persona_tasks.capture.formats.steps import parse_object
from persona_tasks.contract import ids
from persona_tasks.contract.records import Ending
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.run import COMPLETED, CUT_SHORT, Run

log = logging.getLogger(__name__)

# Each model call is an assistant message, in the session or in one of its subagents'.
_CALLS = """
WITH RECURSIVE family(id) AS (
    VALUES (:session_id)
    UNION SELECT session.id FROM session JOIN family ON session.parent_id = family.id
)
SELECT id, session_id, CAST(data AS BLOB)
FROM message
WHERE session_id IN family AND time_created >= :since AND json_extract(data, '$.role') = 'assistant'
ORDER BY time_created, id
"""
_BUSY_SECONDS = 0.2


class OpenCode(Dialect):
    agent_name = "OpenCode"
    needs_terminals = False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._since: int | None = None
        self._finishes: list[str | None] = []  # why the model ended each of its replies

    def modes(self, *, is_unattended: bool) -> tuple[str, ...]:
        """Its modes are the user's agents, and the one that its preset adds for `deny`."""
        is_denied = self.run.spec.worker.permissions == "deny"
        return ("read-only",) if is_denied else ()  # a resumed session has its earlier agent

    def begin_turn(self) -> None:
        self._since = self._since or ids.now()

    def observe(self, frame: dict[str, Any]) -> None:
        """The cost that it tells leaves out its subagents."""

    def read_logs(self) -> None:
        with contextlib.suppress(sqlite3.Error, OSError, UnicodeError):  # `finish` tries again
            self._read("ro")

    def finish(self) -> None:
        try:
            self._read("rw")  # or the log of an OpenCode that was killed could not be recovered
        except (sqlite3.Error, OSError, UnicodeError):
            log.exception("cannot read OpenCode's database")
        if self._since and not self._finishes:
            self.meter.distrust_events()
            self.run.spool.notice(
                "unchecked",
                "OpenCode's database does not show this turn, so its tokens are not counted, "
                "and a reply cut at the length limit would go unnoticed.",
            )

    def judge(self, told: Ending) -> Ending:
        return CUT_SHORT if told == COMPLETED and self._finishes[-1:] == ["length"] else told

    def _read(self, mode: str) -> None:
        wanted = {"session_id": self.session_id, "since": self._since}
        for path in self._databases() if self._since else ():
            address = f"{path.as_uri()}?mode={mode}"
            with contextlib.closing(sqlite3.connect(address, _BUSY_SECONDS, uri=True)) as db:
                found = db.execute(_CALLS, wanted).fetchall()
            calls = [(key, owner, parse_object(data) or {}) for key, owner, data in found]
            if own := [call for _, owner, call in calls if owner == self.session_id]:
                self._finishes = [call.get("finish") for call in own]
            for key, _, call in calls:
                for step in answer_steps(key, call):
                    if step.usage:
                        counted = ModelCall(step.name or None, step.usage, step.cost_usd)
                        self.meter.logged[key] = counted

    def _databases(self) -> list[Path]:
        variables = self.run.spec.environment
        data = variables.get("XDG_DATA_HOME") or Path(variables["HOME"], ".local/share")
        folder = Path(self.run.spec.workspace, data, "opencode")
        if chosen := variables.get("OPENCODE_DB"):
            return list(filter(Path.is_file, [folder / chosen]))
        return sorted(filter(Path.is_file, folder.glob("opencode*.db")))  # one for each channel
