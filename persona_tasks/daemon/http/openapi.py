"""The OpenAPI description of the JSON routes, built from the action table."""

from importlib.metadata import version

import msgspec

from persona_tasks.contract.errors import Failure
from persona_tasks.contract.replies import ToolReply
from persona_tasks.contract.requests import ToolCall
from persona_tasks.contract.wire import Json
from persona_tasks.daemon.assembly import all_actions
from persona_tasks.tasks.action import Access

_WHO = {
    Access.TOOL: "Needs a persona token. `arguments` follow the tool's own schema.",
    Access.OWNER: "Needs an owner token.",
    Access.FEED: "Needs an owner or persona token.",
}


def describe_api() -> Json:
    calls: list[tuple[str, str, Access, type, type]] = [
        (action.name, action.summary, action.access, action.request, action.reply)
        for action in all_actions().values()
        if action.access in (Access.OWNER, Access.FEED)
    ]
    tools = (
        name.partition(".")[0] for name, each in all_actions().items() if each.access is Access.TOOL
    )
    for tool in dict.fromkeys(tools):
        calls.append((f"tools/{tool}", f"Call {tool}.", Access.TOOL, ToolCall, ToolReply))
    (failure, *shapes), schemas = msgspec.json.schema_components(
        [Failure, *(shape for call in calls for shape in call[3:])],
        ref_template="#/components/schemas/{name}",
    )
    paths = {
        f"/api/v1/{name}": {
            "post": {
                "operationId": name.removeprefix("tools/"),
                "summary": summary,
                "description": _WHO[access],
                "requestBody": _json(request),
                "responses": {
                    "200": {"description": "The reply.", **_json(reply)},
                    "default": {"description": "A failure.", **_json(failure)},
                },
            }
        }
        for (name, summary, access, *_), request, reply in zip(
            calls, shapes[::2], shapes[1::2], strict=True
        )
    }
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "persona-tasks", "version": version("persona-tasks")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": bearer},
    }


def _json(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
