"""A text that comes with a task's prompt, and how its worker gets it."""

import json
from typing import NamedTuple


class Attachment(NamedTuple):
    name: str  # as the caller gave it
    content: bytes  # UTF-8


def as_told(attachment: Attachment) -> str:
    name = json.dumps(attachment.name, ensure_ascii=False)
    return f"\n\n<attachment name={name}>\n{attachment.content.decode('utf-8-sig')}\n</attachment>"
