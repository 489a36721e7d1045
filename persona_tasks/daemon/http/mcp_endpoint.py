"""`/mcp`: the persona's tools over streamable HTTP. It keeps nothing between requests."""

import logging
from importlib import import_module

from anyio.to_thread import run_sync
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from persona_tasks.access.routing import explained
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.wire import Json, convert
from persona_tasks.daemon.assembly import Daemon
from persona_tasks.tasks.action import Call
from persona_tasks.tools.definitions import offered_tools


class McpEndpoint:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it would log what a caller sent

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK takes a second to import, which no other call should wait for.
        await run_sync(import_module, "persona_tasks.tools.server")
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from persona_tasks.tools.server import McpClient, build_server

        client = McpClient(None, Headers(scope=scope).get("mcp-session-id"), is_local=False)
        server = build_server(offered_tools(self._daemon.settings), self._call, client)
        manager = StreamableHTTPSessionManager(server, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _call(self, tool: str, arguments: Json, caller: Json) -> Json:
        call = Call(convert(caller, Caller, "Wrong caller"), is_over_tcp=True)
        try:
            return await self._daemon.tools.perform(tool, arguments, call)
        except Exception as error:
            raise explained(error) from None
