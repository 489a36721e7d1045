"""An agent's question is a form. This puts one into words, and fills it from a plain answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from persona_tasks.capture.formats.steps import parse_object, text_of

_TRUTH = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


@dataclass(frozen=True)
class _Field:
    name: str
    schema: dict[str, Any]
    is_required: bool

    @property
    def options(self) -> list[dict[str, Any]]:
        inner = self.schema.get("items")
        given = inner if isinstance(inner, dict) else self.schema
        listed = given.get("oneOf") or given.get("anyOf") or given.get("enum")
        if not isinstance(listed, list):
            return []
        return [each if isinstance(each, dict) else {"const": each} for each in listed]

    @property
    def is_note(self) -> bool:
        return self.schema.get("type") == "string" and not (self.options or self.is_required)

    @property
    def other_option(self) -> object:
        """Codex's way to say that the answer is in a note."""
        match self.schema:
            case {"_meta": {"codex": {"isOther": True}}} if self.options:
                return self.options[-1].get("const")
        return None

    def value_of(self, text: str) -> object:
        """None if the text is no value for it."""
        kind, text = self.schema.get("type"), text.strip()
        if kind == "array":
            whole = self._option(text)
            chosen = [whole] if whole is not None else list(map(self._option, text.split(",")))
            return None if None in chosen else chosen
        if self.options:
            return self._option(text)
        if kind == "boolean":
            return _TRUTH.get(text.rstrip(".").casefold())
        if kind not in ("integer", "number"):
            return text
        try:
            number = int(text) if kind == "integer" else float(text)
        except ValueError:
            return None
        return number if abs(number) < math.inf else None

    def _option(self, text: str) -> object:
        for option in self.options:
            names = (text_of(option.get(key)).casefold() for key in ("const", "title"))
            if text.strip().casefold() in filter(None, names):
                return option.get("const")
        return None


class Form:
    def __init__(self, schema: object) -> None:
        given = schema if isinstance(schema, dict) else {}
        properties, required = given.get("properties"), given.get("required")
        self.fields = [
            _Field(name, each, isinstance(required, list) and name in required)
            for name, each in (properties.items() if isinstance(properties, dict) else ())
            if isinstance(each, dict)
        ]

    def lines(self) -> Iterator[str]:
        has_options = any(field.options for field in self.fields)
        asked = [field for field in self.fields if not (has_options and field.is_note)]
        for field in asked:
            words = (text_of(field.schema.get(key)) for key in ("title", "description"))
            label = ": ".join(filter(None, words))
            if len(asked) > 1:
                label = f"{label} [{field.name}]".lstrip()
            if field.schema.get("type") in ("boolean", "integer", "number"):
                label += " (yes or no)" if field.schema["type"] == "boolean" else " (a number)"
            yield from filter(None, [label.strip()])
            for option in field.options:
                words = (text_of(option.get(key)) for key in ("title", "description"))
                said = dict.fromkeys(filter(None, (text_of(option.get("const")), *words)))
                yield f"- {': '.join(said)}"
        if len(asked) > 1:
            yield "Answer in words, or with a JSON object that has the names in brackets."

    def filled(self, text: str) -> dict[str, object] | None:
        """None if the text cannot be put into this form."""
        required = [field for field in self.fields if field.is_required]
        given = parse_object(text.encode())
        if given and given.keys() <= {field.name for field in self.fields}:
            values = {
                field.name: field.value_of(_as_text(given[field.name]))
                for field in self.fields
                if field.name in given
            }
            if None not in values.values() and all(each.name in values for each in required):
                return values
        first, *further = required or self.fields[:1]
        if not further and (value := first.value_of(text)) is not None:
            return {first.name: value}
        others = {field.name: field.other_option for field in required}
        notes = {field.name: text for field in self.fields if field.is_note}
        return others | notes if notes and None not in others.values() else None


def _as_text(value: object) -> str:
    return ",".join(map(text_of, value)) if isinstance(value, list) else text_of(value)
