"""Runs one tool call in the daemon, taking arguments as models really write them."""

import re

from persona_tasks.actions.context import Context
from persona_tasks.actions.table import ACTIONS, Action
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json, refuse_unknown, to_json
from persona_tasks.tools.definitions import FORGET_ARGUMENTS, TASK_ACTIONS, TASK_ARGUMENTS
from persona_tasks.tools.fitting import fit
from persona_tasks.tools.navigation import action_of


async def call_tool(context: Context, name: str, arguments: Json) -> Json:
    """The tool's reply, within `reply_bytes`."""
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


def _task_action(arguments: Json) -> Action:
    wanted = action_of(arguments)
    if wanted not in TASK_ACTIONS:
        raise TaskError(Code.ACTION_INVALID, f"Set action to one of: {', '.join(TASK_ACTIONS)}.")
    return ACTIONS[f"persona_task.{wanted}"]


def _own_arguments(action: Action, arguments: Json) -> Json:
    names = action.request.__struct_encode_fields__
    own = {name: arguments[name] for name in names if arguments.get(name) not in (None, "")}
    if "taskIds" in names:
        task_ids = own.get("taskIds") or arguments.get("taskId")
        if isinstance(task_ids, str):  # one id, or a list that was written as text
            own["taskIds"] = re.findall(r"[^\s,\[\]\"']+", task_ids)
    return own
