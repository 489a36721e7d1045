"""What every format is read into. An entry holds wording only, so no file can set a state."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Fingerprint
from persona_tasks.contract.wire import Json, convert
from persona_tasks.features.learning.contract.records import Link
from persona_tasks.features.learning.contract.requests import Wording
from persona_tasks.features.learning.contract.transfer import Description

MAX_ENTRIES = 10_000
MAX_LINES = 250_000
MAX_HEADER_CHARS = 8000

WORDS = tuple(name for name in Wording.__struct_fields__ if name not in ("scope", "project"))
WIRE_NAMES = dict(zip(Wording.__struct_fields__, Wording.__struct_encode_fields__, strict=True))

_LESSON_ID = re.compile(r"lesson-[0-9a-f]{32}")
_LINE_END = re.compile(r"\r\n|\r|\n")


class _Words(Wording, frozen=True, kw_only=True):
    context: Description | None = None  # a skill's description is a little longer than a note


@dataclass(frozen=True)
class Line:
    number: int
    start: int  # in characters of the file as it is archived
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class File:
    name: str  # within the imported folder
    content: bytes
    fingerprint: Fingerprint

    @classmethod
    def unsaved(cls, name: str, text: str) -> Self:
        return cls(name, text.encode(), Fingerprint(0, 0, 0, 0))

    @cached_property
    def text(self) -> str:
        """With its BOM and line ends, so that an offset here is one in the archive."""
        try:
            text = self.content.decode()
        except UnicodeDecodeError as error:
            position = error.start
        else:
            if (position := self.content.find(b"\0")) < 0:
                return text
        line = self.content.count(b"\n", 0, position) + 1
        raise self.refusal(line, "This is not UTF-8 text. Save the file as UTF-8.")

    def lines(self) -> list[Line]:
        text = self.text
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise self.refusal(MAX_LINES + 1, f"A file may have {MAX_LINES:,} lines. Split it.")
        found: list[Line] = []
        start = int(text.startswith("\ufeff"))
        for end in _LINE_END.finditer(f"{text}\n"):
            found.append(Line(len(found) + 1, start, text[start : end.start()]))
            start = end.end()
        return found

    def refusal(self, line: int, problem: str) -> TaskError:
        return TaskError(Code.INVALID, f"{self.name}, line {line}: {problem}")


@dataclass(frozen=True)
class FileEntry:
    file: File
    line: int
    span: tuple[int, int]
    words: dict[str, Any]  # by the names of a lesson's fields
    headers: dict[str, str]
    lesson_ids: tuple[str, ...] = ()  # those that it was exported from
    is_as_exported: bool = False  # a skill that nobody has edited since
    was_scoped: bool = False

    @property
    def place(self) -> str:
        return f"{self.file.name}, line {self.line}"


@dataclass
class Contents:
    entries: list[FileEntry] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    retired: list[FileEntry] = field(default_factory=list)  # in the file, and not to be proposed


def checked_words(file: File, line: int, said: Json) -> dict[str, Any]:
    """The wording among `said`, whose names are those on the wire. All else is dropped."""
    given = {WIRE_NAMES[name]: said[WIRE_NAMES[name]] for name in WORDS if WIRE_NAMES[name] in said}
    try:
        msgspec.json.encode(given)
    except UnicodeError:  # YAML can spell half of a surrogate pair
        raise file.refusal(line, "An escape here is no Unicode character. Correct it.") from None
    words = convert(given, _Words, f"{file.name}, line {line}")
    if words.kind is None:
        raise file.refusal(line, "This lesson has no kind. Give it one.")
    return {name: value for name in WORDS if (value := getattr(words, name)) is not None}


def checked_id(file: File, line: int, lesson_id: str) -> str:
    if not _LESSON_ID.fullmatch(lesson_id):
        raise file.refusal(line, "An id is lesson- and 32 hex digits. Correct it or take it out.")
    return lesson_id


def checked_headers(file: File, line: int, headers: dict[str, str]) -> dict[str, str]:
    if sum(len(name) + len(value) for name, value in headers.items()) > MAX_HEADER_CHARS:
        problem = f"Further headers may take {MAX_HEADER_CHARS:,} characters. Shorten them."
        raise file.refusal(line, problem)
    return headers


def lines_of(text: str) -> list[str]:
    return _LINE_END.split(text)


def trimmed(lines: list[str]) -> str:
    """Without blank lines at either end. The first line keeps its indentation."""
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    return "\n".join(lines[first:]).rstrip()


def one_line(text: str) -> str:
    return " ".join(text.split())
