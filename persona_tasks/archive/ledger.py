"""The append-only record of what was forgotten. It stands apart, so it outlives any catalogue."""

import contextlib
import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
from xxhash import xxh3_64_intdigest

from persona_tasks.contract.errors import Code, TaskError, newer_format
from persona_tasks.contract.terms import Origin, Provenance
from persona_tasks.contract.wire import Shape
from persona_tasks.system.disk import replacing, sync_file, write_at

VERSION = 1

_MAGIC, _RECORD_MAGIC = b"PTASKLDG", b"PTFG"
_HEADER = struct.Struct("<8sIQQ")  # magic, version, records known to be synced, checksum
_HEAD = struct.Struct("<4sIQ")  # magic, payload bytes, the payload's checksum


class RevokedTask(Shape, frozen=True):
    """All that remains of a task: enough to list it, and to refuse a replay of its request."""

    task_id: str
    request_key: str
    session_id: str
    origin: Origin
    provenance: Provenance
    worker: str
    created_at: int


class Forgetting(Shape, frozen=True):
    forget_id: str
    at: int
    nodes: list[str]
    tasks: list[RevokedTask]
    record_ids: list[str]
    untraceable_task_count: int


encode_record = msgspec.msgpack.encode
decode_record = msgspec.msgpack.Decoder(Forgetting).decode


@dataclass(frozen=True)
class Reading:
    records: list[Forgetting]
    end: int
    lost: int  # at least this many records are unreadable
    has_header: bool

    @property
    def is_damaged(self) -> bool:
        return self.lost > 0 or not self.has_header


def ledger_damaged(path: Path) -> TaskError:
    return TaskError(
        Code.STORAGE,
        f"{path} is damaged, missing or older than the catalogue, so forgotten material could "
        "return. Run `persona-tasks verify --salvage`.",
    )


def read_ledger(data: bytes) -> Reading:
    """Every valid record. Only what lies past the header's count can be a torn write."""
    header = data[: _HEADER.size].ljust(_HEADER.size, b"\0")
    _, version, count, _ = _HEADER.unpack(header)
    has_header = header == _header(count, version)
    if has_header and version > VERSION:
        raise newer_format("The ledger", version, VERSION)
    records, gaps = [], 0
    end = offset = _HEADER.size
    while 0 <= (offset := data.find(_RECORD_MAGIC, offset)) <= len(data) - _HEAD.size:
        _, size, checksum = _HEAD.unpack_from(data, offset)
        payload = data[offset + _HEAD.size : offset + _HEAD.size + size]
        if xxh3_64_intdigest(payload, seed=offset) != checksum:
            offset += 1
            continue
        records.append(decode_record(payload))
        gaps += offset != end
        end = offset = offset + _HEAD.size + size
    lost = max(gaps, count - len(records)) if has_header else gaps + (len(data) > end)
    return Reading(records, end, lost, has_header)


def encode_ledger(records: Iterable[Forgetting]) -> bytes:
    listed = list(records)
    data = bytearray(_header(len(listed)))
    for record in listed:
        data += _frame(record, len(data))
    return bytes(data)


def write_ledger(path: Path, records: Iterable[Forgetting]) -> None:
    with replacing(path) as fd:
        write_at(fd, encode_ledger(records), 0)


class Ledger:
    """Only one thread at a time may append."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        found = read_ledger(data)
        if found.is_damaged:
            raise ledger_damaged(path)
        self.records = found.records
        self.nodes = {node for record in found.records for node in record.nodes}
        self._file = path.open("r+b", buffering=0)
        self._fd = self._file.fileno()
        self._end = found.end
        # A killed daemon may have left a record in the page cache only, or half of one.
        self._cut_tail()

    def append(self, record: Forgetting) -> None:
        """Once this returns, the forget has happened, whatever fails later."""
        frame = _frame(record, self._end)
        try:
            write_at(self._fd, frame, self._end)
            sync_file(self._fd)
        except OSError:
            self._cut_tail()
            raise
        self._end += len(frame)
        self.records.append(record)
        self.nodes.update(record.nodes)
        # The count is a lower bound, so it needs no sync of its own.
        with contextlib.suppress(OSError):
            write_at(self._fd, _header(len(self.records)), 0)

    def close(self) -> None:
        self._file.close()

    def _cut_tail(self) -> None:
        if os.fstat(self._fd).st_size > self._end:
            os.ftruncate(self._fd, self._end)
        sync_file(self._fd)


def _header(count: int, version: int = VERSION) -> bytes:
    fields = _HEADER.pack(_MAGIC, version, count, 0)[:-8]
    return _HEADER.pack(_MAGIC, version, count, xxh3_64_intdigest(fields))


def _frame(record: Forgetting, offset: int) -> bytes:
    payload = encode_record(record)
    checksum = xxh3_64_intdigest(payload, seed=offset)
    return _HEAD.pack(_RECORD_MAGIC, len(payload), checksum) + payload
