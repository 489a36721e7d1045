"""Hash and count a document as it streams past."""

import codecs
import hashlib

from persona_tasks.archive.pack.layout import CHUNK_BYTES, Entry
from persona_tasks.contract.records import Event, Fingerprint
from persona_tasks.contract.terms import Channel, Kind

# Below this, storing an event's hash would cost more than computing it on each read.
SMALL_EVENT_BYTES = 16 * 1024


class Measure:
    def __init__(self, kind: Kind, channel: Channel | None = None) -> None:
        self.size = 0
        self._kind = kind
        self._channel = channel
        self._sha256 = hashlib.sha256()
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._is_text = True
        self._chars = 0
        self._marks: list[int] = []

    def add(self, data: bytes) -> None:
        self._sha256.update(data)
        start = 0
        while self._is_text and start < len(data):
            position = self.size + start
            if position and position % CHUNK_BYTES == 0:
                self._marks.append(self._chars + self._inside_character())
            end = start + CHUNK_BYTES - position % CHUNK_BYTES
            self._count(data[start:end])
            start = end
        self.size += len(data)

    def entry(
        self, created_at: int, path: str | None = None, fingerprint: Fingerprint | None = None
    ) -> Entry:
        is_text = self._is_text and not self._inside_character()
        chars, marks = (self._chars, self._marks) if is_text else (None, [])
        sha256 = self._sha256.digest()
        return Entry(
            self._kind,
            self._channel,
            created_at,
            self.size,
            chars,
            sha256,
            marks,
            path,
            fingerprint,
        )

    def _count(self, piece: bytes) -> None:
        try:
            self._chars += len(self._decoder.decode(piece))
        except UnicodeDecodeError:
            self._is_text = False
        if self._kind in (Kind.SNAPSHOT, Kind.PATCH_BASES) and b"\0" in piece:
            self._is_text = False

    def _inside_character(self) -> bool:
        return bool(self._decoder.getstate()[0])


def event_entry(event: Event) -> Entry:
    line = event.line
    if len(line) > SMALL_EVENT_BYTES:
        measure = Measure(Kind.EVENT, event.channel)
        measure.add(line)
        return measure.entry(event.at)
    try:
        chars = len(line) if line.isascii() else len(line.decode())
    except UnicodeDecodeError:
        chars = None
    return Entry(Kind.EVENT, event.channel, event.at, len(line), chars)
