"""Builds the files in schema/ from the Structs, the action table and the tool definitions."""

import json

import msgspec

from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Failure
from persona_tasks.contract.wire import Json
from persona_tasks.daemon.assembly import all_actions
from persona_tasks.daemon.http.openapi import describe_api
from persona_tasks.settings import Settings, settings_shape
from persona_tasks.tools.definitions import offered_tools

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def actions() -> Json:
    shapes = [
        shape for action in all_actions().values() for shape in (action.request, action.reply)
    ]
    (caller, failure, *references), definitions = msgspec.json.schema_components(
        [Caller, Failure, *shapes]
    )
    pairs = zip(all_actions().values(), references[::2], references[1::2], strict=True)
    listed = {
        action.name: {
            "summary": action.summary,
            "access": action.access,
            "request": request,
            "reply": reply,
        }
        for action, request, reply in pairs
    }
    return DIALECT | {"actions": listed, "caller": caller, "failure": failure, "$defs": definitions}


def files() -> dict[str, str]:
    contents = {
        "actions.json": actions(),
        "openapi.json": describe_api(),
        "settings.json": DIALECT | msgspec.json.schema(settings_shape()),
        "tools.json": {"tools": offered_tools(Settings())},
    }
    return {name: json.dumps(content, indent=1) + "\n" for name, content in contents.items()}
