"""A long text in pages that have fixed numbers and end at line breaks."""

import re
from dataclasses import dataclass

from persona_tasks.contract.replies import TextPage
from persona_tasks.owner_ui.request import PageRequest

PAGE_CHARS = 16_000

_READ_CHARS = 8000
_LINE_CHARS = 2000  # how far a page may run over to finish its line
_FENCE_SEARCH_CHARS = 20 * PAGE_CHARS
_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Page:
    document: TextPage
    number: int
    count: int
    start: int = 0
    text: str = ""
    open_fence: str = ""  # of a code block that began on an earlier page

    @property
    def end(self) -> int:
        return self.start + len(self.text)


async def read_page(request: PageRequest, document_id: str, number: int = 1) -> Page:
    document = await request.task_call("tasks.read", documentId=document_id, maxChars=1)
    total = document.total_chars or 0
    count = max(1, -(-(total - _LINE_CHARS) // PAGE_CHARS))
    number = min(max(number, 1), count)
    if document.binary:
        return Page(document, number, count)
    base = (number - 1) * PAGE_CHARS
    text = await read_range(request, document_id, base, min(total, base + PAGE_CHARS + _LINE_CHARS))
    start = _line_start(text, 0) if number > 1 else 0
    end = _line_start(text, PAGE_CHARS) if number < count else len(text)
    fence = ""
    if document.mime == "text/markdown" and 0 < base <= _FENCE_SEARCH_CHARS:
        fence = _open_fence(await read_range(request, document_id, 0, base + start))
    return Page(document, number, count, base + start, text[start:end], fence)


async def page_at(request: PageRequest, document_id: str, offset: int) -> Page:
    page = await read_page(request, document_id, offset // PAGE_CHARS + 1)
    return await read_page(request, document_id, page.number - 1) if offset < page.start else page


async def read_range(request: PageRequest, document_id: str, start: int, end: int) -> str:
    pieces = []
    for offset in range(start, end, _READ_CHARS):
        where = {"offset": offset, "maxChars": min(_READ_CHARS, end - offset)}
        pieces.append((await request.task_call("tasks.read", documentId=document_id, **where)).text)
    return "".join(pieces)


def _line_start(text: str, position: int) -> int:
    return text.find("\n", position, position + _LINE_CHARS) + 1 or position


def _open_fence(text: str) -> str:
    fence = ""
    for marks, rest in _FENCE.findall(text):
        if not fence:
            fence = "" if "`" in rest else marks
        elif marks.startswith(fence) and not rest.strip():
            fence = ""
    return fence
