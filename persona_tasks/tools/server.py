"""The MCP server. It leaves the work to the function that it is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from typing import Any

import anyio
import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.tools.callers import caller_from
from persona_tasks.tools.definitions import all_tools
from persona_tasks.tools.navigation import action_of, project_navigation
from persona_tasks.tools.roots import current_folder

NAVIGATION_KEY = "persona-tasks/navigation"
_PROGRESS_SECONDS = 2

CallTool = Callable[[str, Json, Json], Awaitable[Json]]  # tool, arguments, caller -> reply


@dataclass(frozen=True)
class McpClient:
    """What is known of the client apart from its messages."""

    workspace: str | None
    call_scope: str | None
    is_local: bool  # so its roots are folders of this machine


def build_server(tools: list[Json], call: CallTool, client: McpClient) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in tools])

    async def list_resources(*_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[])  # documents are read in bounded pages

    async def list_templates(*_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(*_: object) -> types.ReadResourceResult:
        raise MCPError(types.INVALID_PARAMS, "There is no such resource. Use persona_task read.")

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        arguments, workspace = params.arguments or {}, client.workspace
        tool = all_tools().get(params.name)
        if client.is_local and tool and action_of(arguments) in tool.needs_folder:
            found = await current_folder(context, params, workspace)
            if isinstance(found, types.InputRequiredResult):
                return found
            workspace = found
        async with anyio.create_task_group() as meanwhile:
            meanwhile.start_soon(_report_progress, context)
            try:
                caller = caller_from(context.meta or {}, workspace, client.call_scope)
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
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_call_tool=call_tool,
    )


async def _report_progress(context: ServerRequestContext[Any]) -> None:
    """Shows a host that asked for progress that a long wait is alive."""
    for seconds in count(_PROGRESS_SECONDS, _PROGRESS_SECONDS):
        await anyio.sleep(_PROGRESS_SECONDS)
        await context.session.report_progress(seconds, message=f"Waited {seconds} s")
