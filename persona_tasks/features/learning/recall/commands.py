"""The command that an agent host runs as its hook, in the format of Claude Code and Codex."""

import contextlib
import json
import os
import re
import threading
from typing import Literal

import click
from msgspec import Struct

from persona_tasks.cli.hook_input import AS_A_HOOK, read_hook_input
from persona_tasks.connection import Connection
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import HostId, Json
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.home import Home
from persona_tasks.settings import load_settings

_MAX_TEXT_CHARS = 64_000
_MAX_CONTEXT_CHARS = 10_000  # of a longer text, Claude Code shows the model only the start
_WAIT_SECONDS, _DELIVERY_SECONDS = 5, 0.5
# Claude Code also submits what other agents say as a prompt, and does not always name its source.
_RELAYED = re.compile(
    r"\s*(<(task-notification|(agent|teammate|cross-session)-message|channel)[\s>]"
    r"|Another Claude session sent a message:)"
)


class _Input(Struct, frozen=True):
    hook_event_name: Literal["SessionStart", "UserPromptSubmit", "PreToolUse"]
    session_id: HostId
    cwd: str | None = None
    source: str | None = None
    prompt: str | None = None
    turn_id: HostId | None = None
    prompt_id: HostId | None = None
    agent_id: str | None = None
    tool_use_id: HostId | None = None


@click.command(context_settings=AS_A_HOOK)
@click.pass_context
def hook(context: click.Context) -> None:
    """Take a host's hook event as JSON on stdin, and print what is recalled for it."""
    if (given := read_hook_input(context, _Input)) is None:
        return
    event = _event(given)
    reply = _tell(context.obj, event | {"maxChars": _MAX_CONTEXT_CHARS}) if event else {}
    if reply.get("context"):
        output = {"hookEventName": given.hook_event_name, "additionalContext": reply["context"]}
        for_user = {"systemMessage": reply["notice"]} if reply["notice"] else {}
        click.echo(json.dumps({"hookSpecificOutput": output} | for_user))


def _event(given: _Input) -> Json | None:
    """The arguments of `hooks.event`, or None for a prompt that no person wrote."""
    where = {"sessionId": given.session_id, "workspace": given.cwd or None}
    if given.hook_event_name == "SessionStart":
        has_lost_context = given.source in ("compact", "clear")
        return where | {"event": "compacted" if has_lost_context else "start"}
    where["messageId"] = given.turn_id or given.prompt_id
    if given.hook_event_name == "PreToolUse":
        return where | {"event": "call", "callId": _required(given.tool_use_id, "tool_use_id")}
    prompt = _required(given.prompt, "prompt")
    if given.agent_id or given.source not in (None, "user", "sdk") or _RELAYED.match(prompt):
        return None
    text = prompt[:_MAX_TEXT_CHARS].encode(errors="replace").decode()
    return where | {"event": "message", "text": text}


def _required(value: str | None, name: str) -> str:
    if value is None:
        raise TaskError(Code.INVALID, f"Wrong hook input: this event needs `{name}`. Add it.")
    return value


def _tell(home: Home, event: Json) -> Json:
    def give_up() -> None:
        late = f"The daemon gave no answer in {_WAIT_SECONDS} s. Run `persona-tasks doctor`."
        click.echo(str(TaskError(Code.HOST_UNAVAILABLE, late)), err=True)
        os._exit(1)  # an exception would also kill a daemon that is only slow to start

    timer = threading.Timer(_WAIT_SECONDS, give_up)
    answer_by = ids.now() + int(1000 * (_WAIT_SECONDS - _DELIVERY_SECONDS))
    timer.start()
    try:
        with contextlib.closing(Connection(home)) as connection:
            is_needed = event["event"] == "call" or connection.running_daemon()
            if not (is_needed or learning_of(load_settings(home.config)).enabled):
                return {}  # it would be started only to say nothing
            return connection.call("hooks.event", event | {"answerBy": answer_by})
    finally:
        timer.cancel()
