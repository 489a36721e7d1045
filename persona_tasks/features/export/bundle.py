"""The files of a folder or zip, and their manifest."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from persona_tasks.contract import ids
from persona_tasks.contract.replies import Descriptor
from persona_tasks.contract.terms import Kind
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.features.export.markdown import transcript
from persona_tasks.features.export.source import ExportedTask

VERSION = 1

_NOT_IN_WINDOWS_NAMES = '<>:"/\\|?*'
_STEM_BYTES, _SUFFIX_BYTES = 80, 16
_DOCUMENT_LIST = ("documents", "documentsComplete", "nextDocumentOffset")


@dataclass(frozen=True)
class Member:
    path: str
    pieces: Iterable[bytes]
    document: Descriptor | None = None  # None: made for the export


def members(source: ExportedTask) -> Iterator[Member]:
    """Read each to its end before taking the next: the last is the manifest of what was read."""
    listed: list[Json] = []
    for member in _contents(source):
        yield Member(member.path, _listing(member, listed), member.document)
    task = to_json(source.task)
    manifest = {
        "version": VERSION,
        "exportedAt": ids.now(),
        "complete": source.shortfall is None,
        "incompleteBecause": source.shortfall,
        "promptAiWritten": source.is_prompt_ai_written,
        "task": {name: value for name, value in task.items() if name not in _DOCUMENT_LIST},
        "files": listed,
    }
    yield Member("manifest.json", [json.dumps(manifest, ensure_ascii=False, indent=2).encode()])


def _snapshot_paths(source: ExportedTask) -> Iterator[tuple[str, Descriptor]]:
    """One flat folder. The number makes every name unique on any filesystem, and no device's."""
    for number, snapshot in enumerate(source.files_of(Kind.SNAPSHOT), 1):
        name = "".join(
            char if char.isprintable() and char not in _NOT_IN_WINDOWS_NAMES else "_"
            for char in snapshot.name
        )
        stem, suffix = os.path.splitext(name)
        name = _cut(stem, _STEM_BYTES) + _cut(suffix, _SUFFIX_BYTES)
        yield f"snapshots/{number:03}-{name.rstrip('. ')}", snapshot


def _contents(source: ExportedTask) -> Iterator[Member]:
    counts = Counter[Kind]()
    for file in source.files:
        if file.kind in (Kind.CHECK, Kind.EARLIER_REPORT):
            counts[file.kind] += 1
            path = f"checks/{counts[file.kind]}-{file.name}"
            yield Member(path, source.content(file.document_id), file)
        elif file.kind in (Kind.MESSAGE, Kind.ATTACHMENT):
            counts[file.kind] += 1
            path = f"{file.kind}s/{counts[file.kind]}.txt"
            yield Member(path, source.content(file.document_id), file)
        elif file.kind is not Kind.SNAPSHOT:
            yield Member(file.name, source.content(file.document_id), file)
    if source.file(Kind.TRANSCRIPT) is None:
        yield Member("transcript.md", map(str.encode, transcript(source)))
    yield Member("events.jsonl", source.lines())
    yield Member("events.index.jsonl", _event_index(source))
    for path, snapshot in _snapshot_paths(source):
        yield Member(path, source.content(snapshot.document_id), snapshot)


def _event_index(source: ExportedTask) -> Iterator[bytes]:
    for event in source.events():
        facts = to_json(event)
        del facts["dataBase64"]
        yield msgspec.json.encode(facts) + b"\n"


def _listing(member: Member, listed: list[Json]) -> Iterator[bytes]:
    sha256, size = hashlib.sha256(), 0
    for piece in member.pieces:
        sha256.update(piece)
        size += len(piece)
        yield piece
    described = to_json(member.document) if member.document else {}
    listed.append({"path": member.path, **described, "bytes": size, "sha256": sha256.hexdigest()})


def _cut(text: str, max_bytes: int) -> str:
    return text.encode()[:max_bytes].decode(errors="ignore")
