"""Runs one tool call in the daemon, taking arguments as models really write them."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct, inspect

from persona_tasks import feature
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.arguments import declared_arguments
from persona_tasks.contract.errors import Code, TaskError, renaming
from persona_tasks.contract.replies import Card
from persona_tasks.contract.tools import Tool
from persona_tasks.contract.wire import Json, refuse_unknown
from persona_tasks.settings import Settings
from persona_tasks.system.redaction import Redactor
from persona_tasks.system.tokens import mask
from persona_tasks.tasks.action import Action, Call
from persona_tasks.tasks.dispatch import Dispatcher
from persona_tasks.tasks.hooks import TaskHooks
from persona_tasks.tasks.selecting import refuse_foreign_imports
from persona_tasks.tools import announced
from persona_tasks.tools.definitions import all_tools
from persona_tasks.tools.navigation import action_of
from persona_tasks.tools.schema import properties


class ToolCalls:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        dispatcher: Dispatcher,
        hooks: Sequence[TaskHooks],
    ) -> None:
        self._hooks = hooks
        self._settings = settings
        self._archive = archive
        self._dispatcher = dispatcher
        self._schemas = {name: properties(tool) for name, tool in all_tools().items()}

    async def perform(self, name: str, arguments: Json, call: Call) -> Json:
        """The tool's reply, within `reply_bytes`."""
        call = dataclasses.replace(call, is_persona=True)
        if call.caller.call_id and not call.caller.session_id:
            named_folder = arguments.get("workspace") or await run_sync(self._folder_of, arguments)
            call = await run_sync(announced.identified, self._archive, call, named_folder)
        tool = self._tool(name)
        with renaming(tool.codes):
            refuse_unknown(arguments, self._schemas[name])
            action = self._dispatcher.actions[tool.full_name(_chosen_action(tool, arguments))]
            own = _own_arguments(action, arguments, tool, self._schemas[name], self._hidden)
            if named := set(_task_ids_in(own)):
                await run_sync(refuse_foreign_imports, named, call, self._settings, self._archive)
            reply = await self._dispatcher.perform(action.name, own, call)
        masked: Json = _masked(tool.fit(reply, self._settings.reply_bytes))
        if call.caller.session_id and (cards := _cards_in(reply, masked)):
            for hook in self._hooks:
                await hook.on_shown(call, cards)
        return masked

    def _hidden(self, text: str) -> str:
        return mask(Redactor(self._settings.secrets(self._archive.home)).text(text))

    def _folder_of(self, arguments: Json) -> str | None:
        """That of the task whose workspace the call acts in."""
        is_in_task = action_of(arguments) in ("archive_file", "send")
        task_id = arguments.get("taskId" if is_in_task else "afterTaskId")
        if isinstance(task_id, str) and ids.is_task_id(task_id):
            with contextlib.suppress(TaskError, OSError):  # the action will say what is wrong
                return self._archive.task(task_id).receipt.workspace
        return None

    def _tool(self, name: str) -> Tool:
        if (tool := all_tools().get(name)) is None:
            raise TaskError(Code.ACTION_INVALID, "There is no such tool. Use persona_task.")
        for feature_name, each in feature.installed().items():
            if tool in each.tools and not each.is_on(self._settings):
                advice = f"{feature_name.capitalize()} is turned off here. Go on without it."
                raise TaskError(Code.FORBIDDEN, advice)
        return tool


def _task_ids_in(arguments: Json) -> Iterator[str]:
    """Those that an argument names, or a citation within one."""
    for name, value in arguments.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield from _task_ids_in(each)
            elif isinstance(each, str) and name.lower().endswith(("taskid", "taskids")):
                yield each


def _cards_in(reply: object, fitted: Json) -> list[Card]:
    listed = getattr(reply, "items", [])[: len(fitted.get("items", ()))]
    return [each for each in (reply, *listed) if isinstance(each, Card)]


def _masked(value: Any) -> Any:
    """For titles, names and lessons. A range of a document is masked where it is read."""
    if isinstance(value, dict):
        return {name: _masked(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_masked, value))
    return mask(value) if isinstance(value, str) else value


def _chosen_action(tool: Tool, arguments: Json) -> str:
    if "" in tool.requests:
        return ""
    wanted = str(action_of(arguments))
    if refusal := tool.refusals.get(wanted):
        raise TaskError(refusal.code, refusal.message)
    if wanted not in tool.requests:
        raise TaskError(Code.ACTION_INVALID, f"Set action to one of: {', '.join(tool.requests)}.")
    return wanted


def _own_arguments(
    action: Action,
    arguments: Json,
    tool: Tool,
    schemas: dict[str, Json],
    hide: Callable[[str], str],
) -> Json:
    """Models fill what they have nothing to say about with null, an empty text or 0."""

    def is_given(name: str, value: object) -> bool:
        is_never_zero = name in tool.never_zero or schemas.get(name, {}).get("minimum", 0) > 0
        return value not in (None, "") and not (is_never_zero and value in (0, "0"))

    names = action.request.__struct_encode_fields__
    own = {name: arguments[name] for name in names if is_given(name, arguments.get(name))}
    if "taskIds" in names:
        task_ids = own.get("taskIds") or arguments.get("taskId")
        if isinstance(task_ids, str):  # one id, or a list that was written as text
            own["taskIds"] = re.findall(r"[^\s,\[\]\"']+", task_ids)
    for name, kind in _clamped_kinds(action.request, tool.clamped).items():
        if name in own:
            own[name] = _clamped(own[name], kind, hide)
    return {
        name: _structured(value, schemas[name]["type"], is_given) for name, value in own.items()
    }


@functools.cache
def _clamped_kinds(request: type[Struct], names: tuple[str, ...]) -> dict[str, inspect.Type]:
    return {each.name: each.kind for each in declared_arguments(request) if each.name in names}


def _clamped(value: object, kind: inspect.Type, hide: Callable[[str], str]) -> object:
    """`hide` takes secrets out first, since one that is cut would no longer be recognised."""
    if isinstance(kind, inspect.StrType) and isinstance(value, str):
        most = kind.max_length or len(value)
        return value if len(value) <= most else f"{hide(value)[: most - 1]}…"
    if isinstance(kind, inspect.IntType | inspect.FloatType) and kind.le:
        with contextlib.suppress(msgspec.ValidationError):  # the action will say what is wrong
            return kind.le if msgspec.convert(value, float, strict=False) > kind.le else value
    return value


def _structured(value: object, wanted: str, is_given: Callable[[str, object], bool]) -> object:
    """Models write a list or an object as text, and one item for a list."""
    if wanted in ("array", "object") and isinstance(value, str):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value, type=list | dict)
    if wanted != "array":
        return value
    return [
        {k: v for k, v in item.items() if is_given(k, v)} if isinstance(item, dict) else item
        for item in (value if isinstance(value, list) else [value])
    ]
