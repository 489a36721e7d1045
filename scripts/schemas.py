"""Builds the files in schema/ from the Structs, the action table and the tool definitions."""

import json
import sys
from pathlib import Path

import msgspec

from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Failure
from persona_tasks.contract.wire import Json
from persona_tasks.daemon.http.openapi import describe_api
from persona_tasks.settings import Settings
from persona_tasks.tasks.table import ACTIONS
from persona_tasks.tools.definitions import offered_tools

FOLDER = Path(__file__).parent.parent / "schema"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def actions() -> Json:
    shapes = [shape for action in ACTIONS.values() for shape in (action.request, action.reply)]
    (caller, failure, *references), definitions = msgspec.json.schema_components(
        [Caller, Failure, *shapes]
    )
    pairs = zip(ACTIONS.values(), references[::2], references[1::2], strict=True)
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


def main() -> None:
    files = {
        "actions.json": actions(),
        "openapi.json": describe_api(),
        "settings.json": DIALECT | msgspec.json.schema(Settings),
        "tools.json": {"tools": offered_tools(Settings())},
    }
    FOLDER.mkdir(exist_ok=True)
    for name, content in files.items():
        path, text = FOLDER / name, json.dumps(content, indent=1) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"schema/{name} is stale. Run scripts/generate_schema.")


if __name__ == "__main__":
    main()
