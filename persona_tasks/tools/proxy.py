"""`persona-tasks mcp`: MCP on stdio, with each call passed to the daemon. It keeps no state."""

import os

import anyio
from mcp.server.stdio import stdio_server

from persona_tasks.connection import Connection
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.runner.identity import is_part_of_worker
from persona_tasks.settings import Settings, load_settings
from persona_tasks.tools.definitions import offered_tools
from persona_tasks.tools.server import McpClient, build_server

_MAX_CALLS_AT_ONCE = 256


async def serve_stdio(home: Home) -> None:
    connection, threads = Connection(home), anyio.CapacityLimiter(_MAX_CALLS_AT_ONCE)

    async def call(tool: str, arguments: Json, caller: Json) -> Json:
        # A call that its host cancels is only abandoned: the task goes on.
        reply = await anyio.to_thread.run_sync(
            connection.call_tool, tool, arguments, caller, abandon_on_cancel=True, limiter=threads
        )
        result: Json = reply["result"]
        return result

    # Claude Code keeps this server through /clear, so the variable names no conversation for sure.
    scope = os.environ.get("CLAUDE_CODE_SESSION_ID")
    server = build_server(_tools(home), call, McpClient(_workspace(), scope, is_local=True))
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
    os._exit(0)  # the host has gone, so do not wait for the threads of abandoned calls


def _tools(home: Home) -> list[Json]:
    if is_part_of_worker():
        return []
    try:
        return offered_tools(load_settings(home.config))
    except TaskError:  # the first call will say what is wrong, where the persona can see it
        return offered_tools(Settings())


def _workspace() -> str | None:
    """Only `create` needs it, so a folder that is gone or oddly named must not fail other calls."""
    try:
        return os.getcwdb().decode(errors="replace")
    except FileNotFoundError:
        return None
