"""Tells from a source's first lines which session it holds."""

import contextlib
from pathlib import Path

from msgspec import Struct

from persona_tasks.archive.provenance import conversation_node
from persona_tasks.capture.formats.interpret import Interpreter, time_of
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.session import LOGS
from persona_tasks.capture.formats.steps import Step, StepRole, parse_object, well_formed
from persona_tasks.contract import ids
from persona_tasks.contract.limits import KIB, MIB
from persona_tasks.features.history.sources import Lines, Skipped, Source, last_lines

_LINES_TO_TELL = 2000
_END_BYTES = (16 * KIB, 4 * MIB)
_ID_CHARS = 256


class Head(Struct, frozen=True):
    agent: str
    session_id: str
    parent_id: str | None  # if it is a subagent's
    earlier_ids: tuple[str, ...]  # its parent, and the sessions whose history it holds
    opening: str  # a digest of the first thing that was said
    started_at: int

    @property
    def sources(self) -> set[str]:
        """The nodes whose forgetting takes it."""
        conversations = map(conversation_node, (self.session_id, *self.earlier_ids))
        return {*conversations, *(task_id_of(self.agent, each) for each in self.earlier_ids)}


def task_id_of(agent: str, session_id: str, namesake: int = 0) -> str:
    """It is derived, so that the ledger alone tells that a session was forgotten."""
    return f"task-{ids.digest('import', agent, session_id, namesake)[:32]}"


def clean_id(given: str) -> str:
    return well_formed(given)[:_ID_CHARS]


def earlier_ids(log: Log, session_id: str) -> tuple[str, ...]:
    named = map(clean_id, filter(None, (log.parent_id, *log.earlier_ids)))
    return tuple(sorted(set(named) - {session_id}))


def read_head(source: Source) -> tuple[Head, Step]:
    """With the first thing that was said. Raises `Skipped` if there is no session to import."""
    log, first, started_at = _opening(source)
    if log.unknown_version is not None:
        version = ascii(log.unknown_version)[:20]
        raise Skipped(f"It is in version {version} of {log.agent}'s format, which is not known.")
    if log.ends_with_its_id:
        _add_last_line(log, source)
    log.look_around(Path(source.path))
    if not (log.session_id and first):
        raise Skipped("It holds no conversation." if log.session_id else "It names no session.")
    session_id, parent_id = clean_id(log.session_id), log.parent_id and clean_id(log.parent_id)
    opening = ids.digest(well_formed(first.text))[:16]
    earlier, started_at = earlier_ids(log, session_id), started_at or source.changed_at
    return Head(log.agent, session_id, parent_id, earlier, opening, started_at), first


def _opening(source: Source) -> tuple[Log, Step | None, int | None]:
    log, first, started_at, interpreter = None, None, None, Interpreter()
    with contextlib.closing(iter(Lines(source))) as lines:
        for number, line in enumerate(lines):
            if log is None and number >= _LINES_TO_TELL:
                break
            if (event := parse_object(line)) is None:
                continue
            started_at = started_at or time_of(event)
            log = log or next((kind() for kind in LOGS if kind.is_shown_by(event)), None)
            if log:
                log.add(event)
                first = next(filter(_is_said, interpreter.steps_of_event(event, line)), None)
                if first or log.unknown_version is not None:
                    break
    if log is None:
        raise Skipped("It is no session of Claude Code, Codex, OpenCode, Gemini CLI, DSH or pi.")
    return log, first, started_at


def _is_said(step: Step) -> bool:
    return step.is_prompt or step.role in (StepRole.MESSAGE, StepRole.TOOL_CALL)


def _add_last_line(log: Log, source: Source) -> None:
    for size in _END_BYTES:
        for event in filter(None, map(parse_object, reversed(last_lines(source, size)))):
            if log.is_shown_by(event):
                log.add(event)
                return
