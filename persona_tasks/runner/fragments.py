"""Redacts lines of JSON in which a secret may arrive in fragments, as a model streams it.

A line with a string that ends as a secret begins is held back, with all lines after it. If later
strings of the same field complete the secret, every fragment is taken out.
"""

import json
import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from persona_tasks.contract.limits import MIB
from persona_tasks.system.redaction import SHORTEST_SECRET, Redactor, has_escaped_letter

T = TypeVar("T")

# Many a word ends in a key's first letters, so fewer than these hold a line only briefly, and only
# in a field that agents stream.
_TELLING_CHARS = 4
_BRIEF_SECONDS, _LONG_SECONDS = 0.5, 10
_STREAMED = re.compile(rb"text|delta|data|content|output|thinking|json|arg|chunk", re.I)
_MOST_HELD_BYTES = 8 * MIB
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+")(\s*:)?')


@dataclass
class _String:
    """A string of a line. Of its text, `[start:end]` stays, between two markers."""

    span: tuple[int, int]
    text: str
    start: int
    end: int
    before: str = ""
    after: str = ""
    is_gone: bool = False  # its line has been passed on


@dataclass
class _Line(Generic[T]):
    tag: T
    data: bytes
    strings: list[_String] = field(default_factory=list)


@dataclass
class _Beginning:
    """The first `length` characters of a secret. The first fragment has them from `offset` on."""

    secret: str
    length: int
    offset: int
    fragments: list[_String]
    held_until: float = 0
    is_marked: bool = False

    @property
    def rest(self) -> str:
        return self.secret[self.length :]

    def retold(self, markers: dict[str, str]) -> str:
        return self.fragments[0].text[: self.offset] + markers[self.secret]


class LineRedactor(Generic[T]):
    """Lines come out in the order in which they went in, each with its tag."""

    def __init__(self, redactor: Redactor, clock: Callable[[], float] = time.monotonic) -> None:
        self.held: deque[_Line[T]] = deque()
        self._redactor = redactor
        self._clock = clock
        self._held_bytes = 0
        self._open: dict[tuple[bytes, str, int], _Beginning] = {}  # by field, secret and length
        # A tool's arguments are streamed as JSON, within the JSON.
        self._markers = {_in_json(each): marker for each, marker in redactor.secrets.items()}
        self._markers |= redactor.secrets
        self._may_begin = _openings(list(redactor.secrets))

    def add(self, tag: T, data: bytes) -> list[tuple[T, bytes]]:
        """Take a line, and return those that can be passed on now."""
        if not self._markers:
            return [(tag, data)]
        is_suspect = (
            self._may_begin.search(data) or has_escaped_letter(data) or self._may_continue(data)
        )
        if not (is_suspect or self.held):
            return [(tag, data)]
        line = _Line(tag, self._redactor.redact(data) if is_suspect else data)
        if is_suspect:
            for name, string in _strings(line.data):
                line.strings.append(string)
                self._continue(name, string)
                self._begin(name, string)
        self.held.append(line)
        self._held_bytes += len(line.data)
        return self.release()

    def release(self, *, everything: bool = False) -> list[tuple[T, bytes]]:
        """The lines that have waited long enough."""
        ready = []
        while self.held:
            line = self.held[0]
            if line.strings:
                is_forced = everything or self._held_bytes > _MOST_HELD_BYTES
                if not self._let_go(line, math.inf if is_forced else self._clock()):
                    break
            self._held_bytes -= len(self.held.popleft().data)
            ready.append((line.tag, _rewritten(line)))
        return ready

    def _let_go(self, line: _Line[T], now: float) -> bool:
        own = set(map(id, line.strings))
        waiting = [each for each in self._open.values() if own & set(map(id, each.fragments))]
        if any(each.held_until > now for each in waiting):
            return False
        for each in waiting:
            if each.length >= max(SHORTEST_SECRET, len(each.secret) / 2):  # most of it is there
                self._erase(each)
        for string in line.strings:
            string.is_gone = True
        return True

    def _may_continue(self, data: bytes) -> bool:
        for each in self._open.values():
            following = each.secret[each.length : each.length + 2].encode(errors="replace")
            if (
                not following.isalnum()
                or b'"%b' % following in data
                or b'"%b"' % following[:1] in data
                or (each.length >= _TELLING_CHARS and each.held_until > self._clock())
            ):
                return True
        return False

    def _continue(self, name: bytes, string: _String) -> None:
        text = string.text
        for key in sorted((key for key in self._open if key[0] == name), key=lambda key: -key[2]):
            each = self._open[key]
            if text.startswith(each.rest) and not string.start:
                del self._open[key]
                self._erase(each)
                string.start = len(each.rest)
                string.before = self._mark(each)
            elif each.rest.startswith(text):
                del self._open[key]
                each.fragments.append(string)
                each.length += len(text)
                self._hold(name, each)
            # Some agents tell a command's output again and again, each time with more of it.
            elif each.length >= _TELLING_CHARS and text.startswith(each.retold(self._markers)):
                self._erase(self._open.pop(key))
            elif not text.startswith(each.fragments[0].text):
                # It may still go on, if this string belongs to another stream.
                each.held_until = min(each.held_until, self._clock() + _BRIEF_SECONDS)

    def _begin(self, name: bytes, string: _String) -> None:
        text = string.text
        for secret in self._markers:
            offset = max(string.start, len(text) - len(secret) + 1) - 1
            while (offset := text.find(secret[0], offset + 1)) >= 0:
                length = len(text) - offset
                is_telling = length >= _TELLING_CHARS or _STREAMED.search(name)
                if is_telling and secret.startswith(text[offset:]):
                    self._hold(name, _Beginning(secret, length, offset, [string]))

    def _hold(self, name: bytes, beginning: _Beginning) -> None:
        seconds = _LONG_SECONDS if beginning.length >= _TELLING_CHARS else _BRIEF_SECONDS
        beginning.held_until = self._clock() + seconds
        self._open[name, beginning.secret, beginning.length] = beginning

    def _erase(self, beginning: _Beginning) -> None:
        for number, string in enumerate(beginning.fragments):
            end = 0 if number else beginning.offset
            if string.end <= end:  # another secret begins alike, and has been marked
                beginning.is_marked = True
            elif not string.is_gone:
                string.end, string.after = end, self._mark(beginning)

    def _mark(self, beginning: _Beginning) -> str:
        """Its marker, the first time."""
        if beginning.is_marked:
            return ""
        beginning.is_marked = True
        self._redactor.count += 1
        return self._markers[beginning.secret]


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _openings(secrets: list[str]) -> re.Pattern[bytes]:
    """Finds a secret's first letters at the end of a string, and more of them anywhere."""
    ways = set()
    for secret in secrets:
        # JSON has many ways to spell any other character, so with one the opening is shorter.
        opening = re.split(r"[^\w-]", secret[:_TELLING_CHARS], flags=re.ASCII)[0].encode()
        ways |= {opening, *(opening[:length] + b'"(?!:)' for length in range(1, len(opening)))}
    return re.compile(b"|".join(sorted(ways)))


def _strings(data: bytes) -> Iterator[tuple[bytes, _String]]:
    """Each value that is a string, with the name of the last field before it."""
    name = b""
    for found in _STRING.finditer(data) if data.rstrip().endswith(b"}") else ():
        if found[2]:
            name = found[1]
            continue
        try:
            text = json.loads(found[1])
        except ValueError:
            return
        if text:
            yield name, _String(found.span(), text, 0, len(text))


def _rewritten(line: _Line[T]) -> bytes:
    data = line.data
    for each in reversed(line.strings):
        if (each.start, each.end) != (0, len(each.text)):
            text = each.before + each.text[each.start : each.end] + each.after
            data = data[: each.span[0]] + json.dumps(text).encode() + data[each.span[1] :]
    return data
