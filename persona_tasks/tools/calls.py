"""Runs one tool call in the daemon, taking arguments as models really write them."""

import contextlib
import dataclasses
import re

import msgspec
from anyio.to_thread import run_sync

from persona_tasks.contract.errors import Code, TaskError, in_learning_codes
from persona_tasks.contract.wire import Json, refuse_unknown, to_json
from persona_tasks.features.learning.tools import LEARNING_TOOLS
from persona_tasks.tasks.action import Action
from persona_tasks.tasks.context import Context
from persona_tasks.tasks.table import ACTIONS
from persona_tasks.tools import announced
from persona_tasks.tools.definitions import FORGET_ARGUMENTS, TASK_ACTIONS, TASK_ARGUMENTS
from persona_tasks.tools.fitting import clip, fit
from persona_tasks.tools.navigation import action_of

_NEVER_ZERO = {
    *(name for name, schema in TASK_ARGUMENTS.items() if schema.get("minimum", 0) > 0),
    "expectedVersion",
    "to",  # where a citation ends
}


async def call_tool(context: Context, name: str, arguments: Json) -> Json:
    """The tool's reply, within `reply_bytes`."""
    context = dataclasses.replace(context, is_persona=True)
    if context.caller.call_id and not context.caller.session_id:
        context = await run_sync(announced.identified, context, arguments.get("workspace"))
    if name in LEARNING_TOOLS:
        with in_learning_codes():
            return await _call_learning(context, name, arguments)
    if name == "persona_task":
        refuse_unknown(arguments, TASK_ARGUMENTS)
        action = _task_action(arguments)
    elif name == "memory_forget":
        refuse_unknown(arguments, FORGET_ARGUMENTS)
        action = ACTIONS[name]
    else:
        raise TaskError(Code.ACTION_INVALID, "There is no such tool. Use persona_task.")
    request = action.parse(_own_arguments(action, arguments))
    reply = to_json(await action.perform(context, request))
    return fit(reply, context.settings.reply_bytes, getattr(request, "document_offset", 0) or 0)


async def _call_learning(context: Context, name: str, arguments: Json) -> Json:
    if not context.settings.learning.enabled:
        raise TaskError(Code.FORBIDDEN, "Learning is turned off here. Go on without it.")
    offered = LEARNING_TOOLS[name]["inputSchema"]["properties"]
    refuse_unknown(arguments, offered)
    wanted, choices = action_of(arguments), offered["action"]["enum"]
    if wanted in ("accept", "approve"):
        raise TaskError(Code.LEARN_OWNER_REQUIRED, "Only the owner can, in their inbox. Tell them.")
    if wanted not in choices:
        raise TaskError(Code.INVALID, f"Set action to one of: {', '.join(choices)}.")
    action = ACTIONS[f"{name}.{wanted}"]
    own = _own_arguments(action, arguments)
    own |= {key: _structured(value, offered[key].get("type")) for key, value in own.items()}
    reply = to_json(await action.perform(context, action.parse(own)))
    return clip(reply, context.settings.reply_bytes)


def _structured(value: object, wanted: str | None) -> object:
    """Models write a list or an object as text, one item for a list, and null for absent."""
    if wanted in ("array", "object") and isinstance(value, str):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value, type=list | dict)
    if wanted != "array":
        return value
    return [
        {k: v for k, v in item.items() if _is_given(k, v)} if isinstance(item, dict) else item
        for item in (value if isinstance(value, list) else [value])
    ]


def _is_given(name: str, value: object) -> bool:
    """Models fill what they have nothing to say about with null, an empty text or 0."""
    return value not in (None, "") and not (name in _NEVER_ZERO and value in (0, "0"))


def _task_action(arguments: Json) -> Action:
    wanted = action_of(arguments)
    if wanted not in TASK_ACTIONS:
        raise TaskError(Code.ACTION_INVALID, f"Set action to one of: {', '.join(TASK_ACTIONS)}.")
    return ACTIONS[f"persona_task.{wanted}"]


def _own_arguments(action: Action, arguments: Json) -> Json:
    names = action.request.__struct_encode_fields__
    own = {name: arguments[name] for name in names if _is_given(name, arguments.get(name))}
    if "taskIds" in names:
        task_ids = own.get("taskIds") or arguments.get("taskId")
        if isinstance(task_ids, str):  # one id, or a list that was written as text
            own["taskIds"] = re.findall(r"[^\s,\[\]\"']+", task_ids)
    return own
