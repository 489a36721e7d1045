"""Ids and workers as people type them: by a prefix, as `last`, or with the Tab key.

They are looked up in the files, so that neither a forget nor a completion starts a daemon.
"""

import contextlib
import re
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import DOCUMENT_NAMES
from persona_tasks.home import Home

_LISTED, _COMPLETED = 10, 50
_ID_DIGITS = 32


class RecordId(click.ParamType[str]):
    """`table` is a query for the `number`, `id` and `about` of each, and whether it `is_listed`."""

    name = "id"

    def __init__(self, kind: str, table: str, *, takes_last: bool, must_match: bool = True) -> None:
        self._kind, self._table = kind, table
        self._takes_last, self._must_match = takes_last, must_match

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if ctx is None or ctx.resilient_parsing:
            return value
        return self.resolve(value, _home_of(ctx))

    def resolve(self, typed: str, home: Home) -> str:
        kind, digits = self._kind, typed.strip().lower().removeprefix(f"{self._kind}-")
        if digits == "last":
            return self._last(home)
        if not re.fullmatch(f"[0-9a-f]{{1,{_ID_DIGITS}}}", digits):
            return typed  # the daemon says what is wrong
        if len(digits) == _ID_DIGITS:
            return f"{kind}-{digits}"
        # Forgotten ones count, so that a prefix never comes to mean another.
        found = self._select(home, "id GLOB ?", f"{kind}-{digits}*", limit=_LISTED + 1)
        if len(found) > 1:
            lines = [f"  {each}  {about}" for each, about in found[:_LISTED]]
            lines += ["  …"] * (len(found) > _LISTED)
            problem = f"Several {kind}s begin with {digits}. Type more of one:"
            raise TaskError(Code.INVALID, "\n".join([problem, *lines]))
        if not found and self._must_match:
            raise TaskError(Code.NOT_FOUND, f"No {kind}'s id begins with {digits}.")
        return found[0][0] if found else typed

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        found, is_long = [], incomplete.startswith(self._kind[0])
        pattern = f"{incomplete}*" if is_long else f"{self._kind}-{incomplete}*"
        with contextlib.suppress(TaskError):
            condition = "id GLOB ?" if incomplete else "is_listed AND id GLOB ?"
            found = self._select(_home_of(ctx), condition, pattern, limit=_COMPLETED)
        items = [
            CompletionItem(each if is_long else ids.short(each), help=about)
            for each, about in found
        ]
        return items + [CompletionItem("last")] * (
            self._takes_last and "last".startswith(incomplete)
        )

    def _last(self, home: Home) -> str:
        if not self._takes_last:
            advice = f"Give the {self._kind}'s id, or its start."
            raise TaskError(Code.INVALID, f"`last` works only in commands that read. {advice}")
        if not (found := self._select(home, "is_listed", limit=1)):
            raise TaskError(Code.NOT_FOUND, f"There is no {self._kind} yet.")
        return found[0][0]

    def _select(
        self, home: Home, condition: str, *values: str, limit: int
    ) -> list[tuple[str, str]]:
        from persona_tasks.archive.catalogue.old import from_old  # a whole id needs no database

        query = (
            f"SELECT id, about FROM ({self._table}) WHERE {condition} ORDER BY number DESC LIMIT ?"
        )
        found = from_old(home, lambda db: db.execute(query, (*values, limit)).fetchall())
        return [(each, " ".join(about.split())) for each, about in found or ()]


class _Suggested(click.ParamType[str]):
    """Any text. The Tab key offers those that `suggest` gives for a home."""

    name = "name"

    def __init__(self, suggest: Callable[[Home], Iterable[str]]) -> None:
        self._suggest = suggest

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return value

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        found = self._suggest(_home_of(ctx))
        return [CompletionItem(name) for name in found if name.startswith(incomplete)]


def _workers(home: Home) -> Iterable[str]:
    from persona_tasks.settings import load_settings  # other commands need not load the drivers

    try:
        return load_settings(home.config).workers
    except TaskError:
        return ()


def _home_of(context: click.Context) -> Home:
    return Home(context.find_root().params.get("home"))


_TASKS = """
SELECT number, task_id AS id,
    status || ', ' || worker || ', '
    || strftime('%Y-%m-%d %H:%M', created_at / 1000, 'unixepoch', 'localtime') AS about,
    origin NOT IN ('import', 'learning') AND status NOT IN ('revoked', 'pruned') AS is_listed
FROM tasks
"""
# Learning's, but `forget` takes lessons too.
_LESSONS = """
SELECT number, id, json_extract(body, '$.title') AS about, TRUE AS is_listed FROM lessons
UNION ALL SELECT 0, node, 'forgotten', FALSE FROM tombstones WHERE node GLOB 'lesson-*'
"""

TASK = RecordId("task", _TASKS, takes_last=False)
TASK_TO_READ = RecordId("task", _TASKS, takes_last=True)
TASK_TO_FORGET = RecordId("task", _TASKS, takes_last=False, must_match=False)
LESSON = RecordId("lesson", _LESSONS, takes_last=False)
LESSON_TO_READ = RecordId("lesson", _LESSONS, takes_last=True)
LESSON_TO_FORGET = RecordId("lesson", _LESSONS, takes_last=False, must_match=False)
WORKER = _Suggested(_workers)
DOCUMENT = _Suggested(lambda _: DOCUMENT_NAMES)
