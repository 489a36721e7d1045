"""A client's PATH, active environments and registries, as a header of its request."""

import json
import os

import msgspec

from persona_tasks.contract.config import Text
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import convert
from persona_tasks.system.variables import TOOL_SETTINGS, TOOLCHAINS, tool_settings

HEADER = "persona-tasks-environment"


def header() -> dict[str, str]:
    """This process's own, as a request's header."""
    found = {name: os.environb.get(name.encode()) for name in (*TOOLCHAINS, *TOOL_SETTINGS)}
    texts = {name: value.decode(errors="replace") for name, value in found.items() if value}
    return {HEADER: json.dumps(texts)} if "PATH" in texts else {}


def from_header(value: str | None) -> dict[str, str]:
    try:
        given = convert(msgspec.json.decode(value or "{}"), dict[str, Text], f"Wrong {HEADER}")
    except msgspec.DecodeError:
        raise TaskError(Code.INVALID, f"The header {HEADER} must be a JSON object.") from None
    return {name: given[name] for name in TOOLCHAINS if name in given} | tool_settings(given)
