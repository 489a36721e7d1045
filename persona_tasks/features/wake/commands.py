"""The hook by which a Claude Code or Codex conversation hears that a task of its own is ready."""

import contextlib
import json
import os
import select
import sys
import time
from typing import Literal

import click
import psutil
from msgspec import Struct

from persona_tasks.cli.hook_input import AS_A_HOOK, read_hook_input
from persona_tasks.connection import Connection
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import HostId
from persona_tasks.home import Home

_LISTEN_SECONDS = 5
_DEPTH_BELOW_HOST = 2  # a shell may stand between
_WAKES = 2  # the status by which a hook in the background starts a turn of Claude Code


class _Input(Struct, frozen=True):
    hook_event_name: Literal["UserPromptSubmit", "Stop", "SessionEnd"]
    session_id: HostId
    agent_id: str | None = None


@click.command(context_settings=AS_A_HOOK)
@click.option("--hold", is_flag=True, help="Hold the turn, for a host that cannot be woken.")
@click.pass_context
def wake(context: click.Context, hold: bool) -> None:
    """Take a host's hook event as JSON on stdin, and tell of that conversation's ready tasks."""
    given = read_hook_input(context, _Input)
    if given is None or given.agent_id:
        return
    with contextlib.closing(Connection(context.obj)) as connection:
        connection.ends_with_stop = True
        text = _news(connection, given, hold=hold or _is_in_one_shot_claude())
    if not text:
        return
    if given.hook_event_name == "UserPromptSubmit":
        output = {"hookEventName": given.hook_event_name, "additionalContext": text}
        click.echo(json.dumps({"hookSpecificOutput": output}))
    elif hold:
        click.echo(json.dumps({"decision": "block", "reason": text}))
    else:
        click.echo(text, err=True)
        sys.exit(_WAKES)


def _news(connection: Connection, given: _Input, *, hold: bool) -> str:
    """Each event also ends the conversation's earlier listener."""
    home, event, session = connection.home, given.hook_event_name, {"sessionId": given.session_id}
    if not connection.running_daemon() and (event == "SessionEnd" or not _concerns(home, given)):
        return ""
    seconds = _LISTEN_SECONDS if event == "Stop" else 0
    listen = session | {"since": ids.now(), "waitSeconds": seconds, "holdsTurn": hold}
    while not _has_host_gone():
        try:
            found = connection.call("wake.listen", listen)
        except TaskError as error:
            if error.code is not Code.HOST_UNAVAILABLE or hold or event != "Stop":
                raise
            time.sleep(_LISTEN_SECONDS)  # until the owner starts the daemon again
            continue
        if found["hasNews"] and event != "SessionEnd" and not _has_host_gone():
            taken = connection.call("wake.take", session | {"requestId": ids.mint("request")})
            if text := str(taken["text"]):
                return text
        if not (seconds and found["mayCome"]):
            break
    return ""


def _concerns(home: Home, given: _Input) -> bool:
    """Most conversations have no task, and are no reason to start the daemon."""
    from persona_tasks.archive.catalogue.old import from_old
    from persona_tasks.features.wake import news

    return bool(from_old(home, news.concerns, given.session_id))


def _is_in_one_shot_claude() -> bool:
    """`claude --print` runs no hook in the background, unless its input is a stream."""
    if os.environ.get("CLAUDE_CODE_ENTRYPOINT") != "sdk-cli":
        return False
    with contextlib.suppress(psutil.Error):
        for parent in psutil.Process().parents()[:_DEPTH_BELOW_HOST]:
            if any(word.startswith("--input-format") for word in parent.cmdline()):
                return False
    return True


def _has_host_gone() -> bool:
    """Then the news would be lost, and must stay for the conversation's next prompt."""
    poller = select.poll()
    poller.register(sys.stderr, select.POLLERR | select.POLLHUP)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))
