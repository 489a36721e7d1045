"""A recalled part as one line of a model's context, and what that line costs."""

import msgspec

from persona_tasks.features.learning.contract.records import Evidence, Lesson
from persona_tasks.features.learning.contract.replies import Recalled
from persona_tasks.system.tokens import mask

AS_STORED = [name for name in Recalled.__struct_fields__ if name in Lesson.__struct_fields__]

_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<\x85\u2028\u2029"}


def line_of(part: object) -> str:
    return mask(msgspec.json.encode(part).decode()).translate(_ESCAPES)


def pointer(evidence: Evidence) -> Evidence:
    """Where it is, and none of its words: those belong to a source that may be forgotten."""
    kept = ("kind", "task_id", "document_id", "start", "end", "ref", "locator", "relation")
    return Evidence(**{name: getattr(evidence, name) for name in kept})


def tokens(text: str) -> int:
    """An estimate: four ASCII characters, or one other, make a token."""
    plain = len(text.encode("ascii", "ignore"))
    return len(text) - plain + (plain + 3) // 4
