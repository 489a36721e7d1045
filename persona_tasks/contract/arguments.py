"""How an argument is declared, once, for the tool's schema, the command and the reference."""

from dataclasses import dataclass
from typing import Any

from msgspec import NODEFAULT, Meta, Struct, inspect

from persona_tasks.contract.wire import Json


def about(
    description: str | None = None,
    *,
    option: str | bool = True,
    metavar: str | None = None,
    option_help: str | None = None,
    schema: Json | bool = True,
    is_obvious: bool = False,
) -> Meta:
    """Annotate a request's field. A model and the reference get the `description`.

    `option` is its name on the command line, if that is not the field's; False leaves it out.
    `schema` overrides parts of its schema in a tool; False hides it from the persona.
    `is_obvious`: its name and the tool's description tell a model enough.
    """
    extra = {"option": option, "metavar": metavar, "help": option_help, "schema": schema}
    return Meta(description=description, extra=extra | {"is_obvious": is_obvious})


@dataclass(frozen=True)
class Argument:
    name: str  # as in JSON
    kind: inspect.Type  # without None
    default: object
    is_required: bool
    description: str
    extra: dict[str, Any]


def declared_arguments(request: type[Struct]) -> list[Argument]:
    found = inspect.type_info(request)
    assert isinstance(found, inspect.StructType)
    return list(map(_argument, found.fields))


def _argument(field: inspect.Field) -> Argument:
    kind, description, extra = field.type, "", dict[str, Any]()
    while isinstance(kind, inspect.Metadata | inspect.UnionType):
        if isinstance(kind, inspect.UnionType):
            kind = kind.types[0]
        else:
            description = description or (kind.extra_json_schema or {}).get("description", "")
            extra = (kind.extra or {}) | extra
            kind = kind.type
    default = None if field.default is NODEFAULT else field.default
    return Argument(field.encode_name, kind, default, field.required, description, extra)


def choices_of(kind: inspect.Type) -> list[str]:
    if isinstance(kind, inspect.EnumType):
        return [str(each.value) for each in kind.cls]
    return list(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []
