"""The MCP server. It leaves the work to the function that it is given."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from itertools import count
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server import Server, ServerRequestContext

from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.tools.callers import caller_from
from persona_tasks.tools.navigation import project_navigation

NAVIGATION_KEY = "persona-tasks/navigation"
_PROGRESS_SECONDS = 2

CallTool = Callable[[str, Json, Json], Awaitable[Json]]  # tool, arguments, caller -> reply


def build_server(tools: list[Json], call: CallTool, workspace: str | None) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in tools])

    async def list_resources(*_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[])  # documents are read in bounded pages

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = params.arguments or {}
        async with anyio.create_task_group() as meanwhile:
            meanwhile.start_soon(_report_progress, context)
            try:
                caller = caller_from(context.meta or {}, workspace)
                reply = await call(params.name, arguments, caller)
            except TaskError as error:
                reply = to_json(error.failure())
            meanwhile.cancel_scope.cancel()
        navigation = project_navigation({"name": params.name, "arguments": arguments}, reply)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=msgspec.json.encode(reply).decode())],
            structured_content=reply,
            is_error=reply.get("status") == "error",
            _meta={NAVIGATION_KEY: navigation},
        )

    return Server(
        "persona-tasks",
        version=version("persona-tasks"),
        on_list_tools=list_tools,
        on_list_resources=list_resources,
        on_call_tool=call_tool,
    )


async def _report_progress(context: ServerRequestContext[Any]) -> None:
    """Shows a host that asked for progress that a long wait is alive."""
    for seconds in count(_PROGRESS_SECONDS, _PROGRESS_SECONDS):
        await anyio.sleep(_PROGRESS_SECONDS)
        await context.session.report_progress(seconds, message=f"Waited {seconds} s")
