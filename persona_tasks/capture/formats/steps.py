"""The neutral form, and the tolerant parsing that every format starts from."""

import json
from codecs import BOM_UTF8
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from persona_tasks.contract.activity import PlanProgress
from persona_tasks.contract.records import TokenUsage
from persona_tasks.contract.terms import StopReason

MAX_DEPTH = 200

_encode = json.JSONEncoder(ensure_ascii=False).encode


class StepRole(StrEnum):
    INPUT = "input"  # what the agent was told; in a delegation, an AI wrote it
    MESSAGE = "message"
    REASONING = "reasoning"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    ERROR = "error"
    NOTICE = "notice"
    ENDING = "ending"
    USAGE = "usage"
    OUTPUT = "output"  # a line in no known format
    STDERR = "stderr"
    CHANGE = "change"  # a file's text, before and after
    UNKNOWN = "unknown"  # a JSON object in no known format
    DAMAGED = "damaged"  # an event that fails its SHA-256
    OTHER = "other"  # an event of a known format that says nothing; its text is its type


class Step(Struct, frozen=True):
    role: StepRole
    text: str = ""
    key: str | None = None  # the message or tool call that this belongs to
    name: str = ""  # a tool's, a file's or a model's name
    before: str = ""
    failed: bool = False
    executes: bool = False  # the agent says that this call runs a command
    fragment: bool = False  # part of a streamed text, or a tool call that may be told again
    retells: bool = False  # it takes the place of what an earlier step told of the same thing
    is_aside: bool = False  # a plan, or input that asks the agent for nothing
    plan: PlanProgress | None = None
    usage: TokenUsage | None = None
    cost_usd: float | None = None  # of that usage, as the agent says
    is_sum: bool = False  # that usage is of several calls
    stop: StopReason | None = None  # an ending's
    at: int | None = None  # the time that a session log gives

    @property
    def is_prompt(self) -> bool:
        return self.role is StepRole.INPUT and not self.is_aside

    def continues(self, earlier: "Step") -> bool:
        """Whether this is a further fragment of the same streamed message."""
        is_same = (self.role, self.key) == (earlier.role, earlier.key)
        return is_same and self.fragment and earlier.fragment


def parse_object(line: bytes) -> dict[str, Any] | None:
    """The JSON object on a line, or None."""
    if b"{" not in line:
        return None
    try:
        value = _decode(line.removeprefix(BOM_UTF8))
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict):
        return None
    may_be_deep = len(line) > 2 * MAX_DEPTH and line.count(b"{") + line.count(b"[") > MAX_DEPTH
    return None if may_be_deep and _is_too_deep(value) else value


def _decode(line: bytes) -> object:
    """msgspec is several times faster, but only `json` takes the lone surrogates of JavaScript."""
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:
        return json.loads(line.decode())


def well_formed(text: str) -> str:
    """Join surrogate pairs that were split between fragments; a lone one becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(content: object) -> str:
    """The readable part of the content blocks that most agents use."""
    match content:
        case str():
            return content
        case None:
            return ""
        case list():
            return "\n".join(filter(None, map(text_of, content)))
        case {"type": "diff" | "terminal"}:
            return ""  # one is a step of its own, and the other's output comes apart
        case {"type": "resource_link", "uri": str(uri), **rest}:
            return f"[{text_of(rest.get('name')) or uri}]({uri})"
        case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}}:
            return f"\n{uri}\n{text}\n"
        case {"type": "resource", "resource": {"uri": str(uri)}}:
            return uri
        case {"text": str(text)}:
            return text
        case {"content": inner}:
            return text_of(inner)
        case {"type": str(kind)}:
            return f"[{kind}]"
    return arguments_of(content)


def arguments_of(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else _encode(value)


def key_of(value: object) -> str | None:
    return value if isinstance(value, str) else None


def with_exit_code(output: str, code: object) -> str:
    """A failed command's result ends the same way in every format."""
    if not (isinstance(code, int) and code):
        return output
    return f"{output.rstrip()}\n[exit code {code}]".lstrip("\n")


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
        if not level:
            return False
    return True
