"""The sentences with which the source refuses a call, each with `{}` for a part that varies."""

import ast
from pathlib import Path

import persona_tasks

SOURCE = Path(persona_tasks.__file__).parent
_MAKERS = {"TaskError": 1, "Refusal": 2, "failed": 0, "not_started": 1, "_evidence_required": 0}


def _spelt(node):
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(_spelt(part) or "{}" for part in parts)
    return None


def refusals_in(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        place = _MAKERS.get(getattr(getattr(node, "func", None), "id", None))
        if place is not None and len(node.args) > place:
            yield from filter(None, [_spelt(node.args[place])])
