"""A tool's definition, from the requests of its actions.

The schema is flat, since some hosts cannot satisfy a `oneOf`. A model pays for every character in
each conversation, so it shows only the bounds of documented numbers and lists.
"""

from msgspec import Struct, inspect

from persona_tasks.contract.arguments import choices_of, declared_arguments
from persona_tasks.contract.tools import Tool
from persona_tasks.contract.wire import Json

_LARGEST_BOUND = 1_000_000  # a larger one tells a model nothing, and neither does 0


def definition(tool: Tool) -> Json:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": {"type": "object", "properties": properties(tool)},
        "annotations": dict(tool.hints),
    }


def properties(tool: Tool) -> dict[str, Json]:
    """The arguments of all its actions. Where two share a name, the first describes it."""
    found: dict[str, Json] = {}
    if "" not in tool.requests:
        found["action"] = {"type": "string", "enum": list(tool.requests)}
    for request in tool.requests.values():
        for name, schema in _properties_of(request).items():
            known = found.setdefault(name, schema)
            if name in tool.clamped:  # or a host that checks arguments would refuse them itself
                known.pop("maximum", None)
            if "enum" in schema:
                known["enum"] = list(dict.fromkeys([*known["enum"], *schema["enum"]]))
    return found


def _properties_of(request: type[Struct]) -> dict[str, Json]:
    found = {}
    for argument in declared_arguments(request):
        if override := argument.extra.get("schema", True):
            schema = found[argument.name] = _schema_of(argument.kind)
            if argument.description:
                is_whole = override is True or override.get("type") != "number"
                schema |= _bounds(argument.kind) if is_whole else {}
                if not argument.extra.get("is_obvious"):
                    schema["description"] = argument.description
            if override is not True:
                schema |= override
    return found


def _schema_of(kind: inspect.Type) -> Json:
    match kind:
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.IntType() | inspect.FloatType():
            return {"type": "integer"}
        case inspect.CollectionType():
            return {"type": "array", "items": _schema_of(kind.item_type)}
        case inspect.DictType():
            return {"type": "object"}
        case inspect.StructType():
            return {"type": "object", "properties": _properties_of(kind.cls)}
    choices = choices_of(kind)
    return {"type": "string", "enum": choices} if choices else {"type": "string"}


def _bounds(kind: inspect.Type) -> Json:
    found: Json = {}
    match kind:
        case inspect.IntType() | inspect.FloatType():
            found = {"minimum": kind.ge if kind.gt is None else kind.gt + 1, "maximum": kind.le}
        case inspect.CollectionType():
            found = {"maxItems": kind.max_length}
    return {name: int(bound) for name, bound in found.items() if bound and bound <= _LARGEST_BOUND}
