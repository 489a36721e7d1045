"""Short ways to write a tool's schema."""

from collections.abc import Iterable

from persona_tasks.contract.wire import Json

TEXT: Json = {"type": "string"}
TEXTS: Json = {"type": "array", "items": TEXT}
FLAG: Json = {"type": "boolean"}


def tool(name: str, description: str, arguments: dict[str, Json], **hints: bool) -> Json:
    schema = {"type": "object", "properties": arguments}
    annotations = {"readOnlyHint": False, **hints}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": annotations,
    }


def text(description: str, **rules: object) -> Json:
    return {"type": "string", "description": description, **rules}


def whole(description: str, minimum: int, maximum: int | None = None) -> Json:
    bounds = {"minimum": minimum} | ({"maximum": maximum} if maximum else {})
    return {"type": "integer", "description": description, **bounds}


def choice(values: Iterable[str]) -> Json:
    return {"type": "string", "enum": [str(value) for value in values]}


def each(schema: Json, names: str) -> dict[str, Json]:
    return dict.fromkeys(names.split(), schema)
