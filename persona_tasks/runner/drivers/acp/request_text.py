"""Words a tool call that asks for permission, leaving out nothing that the agent told of it."""

import json
from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats import tool_use
from persona_tasks.capture.formats.steps import arguments_of, text_of

_BOOKKEEPING = ("sessionUpdate", "toolCallId", "status")
_EXPLANATIONS = ("description", "justification")


def title_of(call: dict[str, Any]) -> str:
    """One line: the tool's name, and what it will be used on."""
    name = text_of(call.get("title")) or text_of(call.get("toolCallId"))
    places = ", ".join(_places(call.get("locations")))
    return tool_use.title_of(name, arguments_of(call.get("rawInput")), places)


def gist_of(call: dict[str, Any]) -> str:
    """What is the same in each repeat of a request: an edit's files, or else the whole call."""
    given, places = call.get("rawInput"), call.get("locations")
    if call.get("kind") == "edit" and places:
        paths = [each.get("path") if isinstance(each, dict) else each for each in _listed(places)]
        return _json(["edit", paths])
    if not given:
        return detail_of(call)
    if isinstance(given, dict):
        is_command = call.get("kind") == "execute" and "command" in given
        given = sorted(
            pair for pair in given.items() if not (is_command and pair[0] in _EXPLANATIONS)
        )
    return _json([call.get("kind"), call.get("title"), given, places])


def detail_of(call: dict[str, Any]) -> str:
    """Every field. The short ones come first, so that a cut at the end spares them."""
    rest = {name: value for name, value in call.items() if name not in _BOOKKEEPING}
    head = [
        f"{name.title()}: {text_of(rest.pop(name))}" for name in ("title", "kind") if name in rest
    ]
    head += [f"Location: {place}" for place in _places(rest.pop("locations", None))]
    parts = ["\n".join(head)]
    if "rawInput" in rest:
        parts.append(_json(rest.pop("rawInput")))
    parts += map(_content, _listed(rest.pop("content", None)))
    parts += [f"{name}: {_json(value)}" for name, value in rest.items()]
    return "\n\n".join(filter(None, parts))


def _places(locations: object) -> Iterator[str]:
    for location in _listed(locations):
        match location:
            case {"path": str(path), "line": int(line)}:
                yield f"{path}:{line}"
            case {"path": str(path)}:
                yield path
            case _:
                yield arguments_of(location)


def _content(part: object) -> str:
    match part:
        case {"type": "content", "content": {"type": "text", "text": str(text)}}:
            return text
        case {"type": "diff", "path": str(path), "newText": str(after), **rest}:
            return "\n".join([path, *tool_use.diff_lines(text_of(rest.get("oldText")), after)])
    return _json(part)


def _listed(value: object) -> list[object]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
