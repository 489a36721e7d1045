"""The spool: checksummed lines that the runner appends and the daemon reads by cursor."""

import json
import logging
import os
import struct
from pathlib import Path

from xxhash import xxh3_64_intdigest

from persona_tasks.capture.formats.interpret import RUNNER_EVENT
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Event
from persona_tasks.contract.terms import Channel
from persona_tasks.runner.fragments import LineRedactor
from persona_tasks.system.disk import sync_file, write_at
from persona_tasks.system.redaction import Redactor

log = logging.getLogger(__name__)

HEADER = b"PTASKSPL" + struct.pack("<I", 1)
MAX_LINE_BYTES = 48 * MIB

_CHECKSUM = struct.Struct("<Q")  # of the rest of the record, seeded with its offset
_FIELDS = struct.Struct("<IBQ")  # line bytes, channel, time
_RECORD_BYTES = _CHECKSUM.size + _FIELDS.size
_CHANNELS = (Channel.STDOUT, Channel.STDERR, Channel.STDIN, Channel.NATIVE, Channel.RUNNER)


class SpoolWriter:
    """No secret that the redactor knows gets into the file."""

    def __init__(self, path: Path, max_bytes: int, redactor: Redactor) -> None:
        self.event_count = 0
        self.gap: Code | None = None
        self.is_full = False
        self._max_bytes = max_bytes
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._flushed_bytes = self._flushed_events = 0
        self._buffer = bytearray(HEADER)
        self._lines = LineRedactor[tuple[Channel, int]](redactor)

    def add(self, channel: Channel, line: bytes) -> int | None:
        """Buffer a line and return its seq, or None if the spool can take no more."""
        if self.is_full:
            return None
        self._store(self._lines.add((channel, ids.now()), line))
        return None if self.is_full else self.event_count + len(self._lines.held)

    def notice(self, kind: str, message: str) -> None:
        """Record something that the runner itself did."""
        self.add(Channel.RUNNER, _notice(kind, message))
        self.flush()

    def note_gap(self, code: Code, message: str) -> None:
        self._store(self._lines.release(everything=True))
        self._append_gap(code, message)

    def flush(self) -> None:
        """Write what is buffered, with the held lines whose time has come."""
        self._store(self._lines.release())
        try:
            write_at(self._fd, bytes(self._buffer), self._flushed_bytes)
        except OSError:
            log.exception("cannot write to the spool")
            # The daemon may have read some of this already, so the file is left as it is.
            self.gap, self.is_full = Code.STORAGE, True
            self.event_count = self._flushed_events
        else:
            self._flushed_bytes += len(self._buffer)
            self._flushed_events = self.event_count
        self._buffer.clear()

    def close(self) -> None:
        self._store(self._lines.release(everything=True))
        self.flush()
        try:
            sync_file(self._fd)
        except OSError:  # a loss shows later, as fewer events than counted
            log.exception("cannot sync the spool")
        os.close(self._fd)

    def _store(self, lines: list[tuple[tuple[Channel, int], bytes]]) -> None:
        for (channel, at), line in lines:
            size = self._flushed_bytes + len(self._buffer) + _RECORD_BYTES + len(line)
            if size > self._max_bytes:
                full = f"The spool reached spool_bytes ({self._max_bytes:,})."
                self._append_gap(Code.SPOOL_CAPACITY, f"{full} Later events are not kept.")
                self.is_full = True
            elif not self.is_full:
                self._append(channel, at, line[:MAX_LINE_BYTES])  # a marker may be the longer

    def _append_gap(self, code: Code, message: str) -> None:
        self.gap = self.gap or code
        if not self.is_full:
            self._append(Channel.RUNNER, ids.now(), _notice("gap", message))

    def _append(self, channel: Channel, at: int, line: bytes) -> None:
        record = _FIELDS.pack(len(line), _CHANNELS.index(channel), at) + line
        offset = self._flushed_bytes + len(self._buffer)
        self._buffer += _CHECKSUM.pack(xxh3_64_intdigest(record, seed=offset))
        self._buffer += record
        self.event_count += 1


class LineSplitter:
    """Cuts a stream at LF only, and skips empty lines. Of an overlong line it keeps the start."""

    def __init__(self, spool: SpoolWriter) -> None:
        self._spool = spool
        self._partial = bytearray()
        self._is_skipping = False

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. Empty `data` ends the stream."""
        first, *rest = data.split(b"\n")
        lines = []
        if not self._is_skipping:
            self._partial += first
        if len(self._partial) > MAX_LINE_BYTES:
            self._spool.note_gap(
                Code.SPOOL_CAPACITY, f"The next line was cut at {MAX_LINE_BYTES:,} bytes."
            )
            del self._partial[MAX_LINE_BYTES:]
            lines.append(bytes(self._partial))
            self._partial, self._is_skipping = bytearray(), True
        if rest or not data:
            lines += [bytes(self._partial), *rest[:-1]]
            self._partial, self._is_skipping = bytearray(rest[-1] if rest else b""), False
        return [line for line in lines if line]


def first_record_bytes(data: bytes) -> int:
    """How many bytes the record at the start of `data` needs, as far as can be told."""
    if len(data) < _RECORD_BYTES:
        return 0
    return _RECORD_BYTES + min(int(_FIELDS.unpack_from(data, _CHECKSUM.size)[0]), MAX_LINE_BYTES)


def decode(data: bytes, cursor: int, limit: int) -> list[Event]:
    """The whole, valid records at the start of `data`, which was read at `cursor`."""
    events: list[Event] = []
    start, view = 0, memoryview(data)
    while len(events) < limit and start + _RECORD_BYTES <= len(data):
        (checksum,) = _CHECKSUM.unpack_from(data, start)
        size, channel, at = _FIELDS.unpack_from(data, start + _CHECKSUM.size)
        end = start + _RECORD_BYTES + size
        record = view[start + _CHECKSUM.size : end]
        if end > len(data) or xxh3_64_intdigest(record, seed=cursor + start) != checksum:
            break
        events.append(Event(_CHANNELS[channel], at, data[end - size : end], cursor + end))
        start = end
    return events


def _notice(kind: str, message: str) -> bytes:
    return json.dumps({"type": RUNNER_EVENT, "kind": kind, "message": message}).encode()
