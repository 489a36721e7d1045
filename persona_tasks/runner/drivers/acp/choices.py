"""The models and modes that a session offers, in either of the two ways that ACP has for it."""

import contextlib
import json
from typing import Any, NamedTuple

from persona_tasks.capture.formats.usage import model_name


class Choice(NamedTuple):
    """One setting of a session. Without an `option_id`, a method of its own sets it."""

    option_id: str | None = None
    current: str | None = None
    values: dict[str, str] = {}  # what to send, by the name that a user gives

    def find(self, name: str) -> str | None:
        """The offered name, as the agent spells it."""
        alike = (each for each in self.values if each.casefold() == name.casefold())
        return name if name in self.values else next(alike, None)


def choice_in(session: object, category: str) -> Choice:
    """`session` is the reply that opened it, and `category` is `model` or `mode`."""
    if not isinstance(session, dict):
        return Choice()
    for option in _objects(session.get("configOptions")):
        if category in (option.get("category"), option.get("id")):
            groups = _objects(option.get("options"))
            listed = [each for group in groups for each in _objects(group.get("options", [group]))]
            values = _by_name([each.get("value") for each in listed])
            return Choice(str(option.get("id")), _name_of(option.get("currentValue")), values)
    state, word = session.get(f"{category}s"), category.title()
    if not isinstance(state, dict):
        return Choice()
    listed = _objects(state.get(f"available{word}s"))
    values = _by_name([each.get("modelId") or each.get("id") for each in listed])
    return Choice(None, _name_of(state.get(f"current{word}Id")), values)


def _by_name(values: list[object]) -> dict[str, str]:
    named: dict[str, str] = {}
    for value in values:
        if name := _name_of(value):
            named.setdefault(name, str(value))
    return named


def _name_of(value: object) -> str | None:
    """DSH writes a model as a JSON list of its provider and its name."""
    if isinstance(value, str) and value.startswith("["):
        with contextlib.suppress(ValueError, IndexError, RecursionError):
            value = json.loads(value)[-1]
    return model_name(value)


def _objects(given: object) -> list[dict[str, Any]]:
    return [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
