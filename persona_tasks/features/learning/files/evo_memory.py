"""evo-memory's files. Principles always load, and patterns load when they are relevant."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath

import msgspec

from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.terms import LessonKind, Load, Track
from persona_tasks.features.learning.files import entries, markdown, yaml_text
from persona_tasks.features.learning.files.entries import (
    WIRE_NAMES,
    Contents,
    File,
    FileEntry,
    Line,
)
from persona_tasks.features.learning.files.markdown import Section, written

DOMAINS = ("config", "skills", "multi-agent", "debug", "research", "general", "other")
LABEL = "#"  # where a lesson's headers keep its P042; no header line has this name

_PRINCIPLE_LEVEL, _PATTERN_LEVEL = 3, 2
_TEXT_FIELDS = ("why", "generalize", "context", "steps", "invalidates_when")
_FROM_META = ("kind", "track", "load", "caseSummary", "match", "revalidateOn")
_FIRST_PRINCIPLE = re.compile(r"^\ufeff?#+ *P\d+ *[:：]", re.IGNORECASE | re.MULTILINE)
_TRACKS = {track.value: track for track in Track}


def read(files: Iterable[File]) -> Contents:
    contents = Contents()
    for file in files:
        stem = PurePath(file.name).stem.lower()
        has_numbers = stem not in DOMAINS and _FIRST_PRINCIPLE.search(file.text)
        is_principles = stem == "principles" or bool(has_numbers)
        level = _PRINCIPLE_LEVEL if is_principles else _PATTERN_LEVEL
        found, left_out = markdown.sections(file, level)
        contents.entries += [_entry(file, each, stem, is_principles) for each in found]
        for stretch in left_out:
            first, last = stretch[0].number, stretch[-1].number
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            contents.notes.append(f"{file.name}, {lines}: This text is part of no lesson.")
    return contents


def write(lessons: list[Lesson]) -> dict[str, str]:
    """Each file by its name. An empty one is written too, so that none is left out of date."""
    always = [each for each in lessons if each.load is Load.ALWAYS]
    principles = [
        _written(each, f"### {label}: {written(each.title)}", _PRINCIPLE_LEVEL)
        for each, label in zip(always, _labels(always), strict=True)
    ]
    files, index = {"principles.md": _joined("Principles", principles)}, []
    for domain in DOMAINS:
        here = [each for each in lessons if _domain(each) == domain]
        patterns = [_written(each, f"## {written(each.title)}", _PATTERN_LEVEL) for each in here]
        files[f"patterns/{domain}.md"] = _joined(f"Patterns: {domain}", patterns)
        if listed := [_index_line(each) for each in here if each.load is not Load.NEVER]:
            index.append("\n".join([f"## {domain}.md", "", *listed]))
    return files | {"patterns/index.md": _joined("Index of patterns", index)}


def _entry(file: File, section: Section, stem: str, is_principle: bool) -> FileEntry:
    line, known = section.heading.number, dict[str, tuple[Line, str]]()
    others = {LABEL: [section.label]} if is_principle and section.label else {}
    for where, name, value in section.headers:
        if name in known:
            raise file.refusal(where.number, f"This entry has `{name}` twice. Keep one.")
        if name in markdown.FIELDS:
            known[name] = (where, value)
        else:
            others.setdefault(name, []).append(value)
    headers = {name: "\n".join(values) for name, values in others.items()}
    meta = _meta(file, *known["meta"]) if "meta" in known else {}
    track = _TRACKS.get(headers.get("category", "").lower()) or _TRACKS.get(stem, Track.GENERAL)
    said = {
        "kind": LessonKind.CONSTRAINT if is_principle else LessonKind.PROCEDURE,
        "load": Load.ALWAYS if is_principle else Load.RELEVANT,
        "track": track,
        **{name: meta[name] for name in _FROM_META if name in meta},
        **{WIRE_NAMES[name]: known[name][1] for name in _TEXT_FIELDS if name in known},
        "title": section.title if is_principle or not section.label else _whole_title(section),
        "statement": section.statement,
        "tags": _tags(file, *known["tags"]) if "tags" in known else (),
    }
    lesson_ids: tuple[str, ...] = ()
    if "id" in known and known["id"][1].lower().startswith("lesson-"):
        lesson_ids = (entries.checked_id(file, known["id"][0].number, known["id"][1].lower()),)
    elif "id" in known:  # the file's own numbering
        headers["original id"] = known["id"][1]
    return FileEntry(
        file,
        line,
        (section.heading.start, section.end),
        entries.checked_words(file, line, said),
        entries.checked_headers(file, line, headers),
        lesson_ids,
        was_scoped=meta.get("scope", "global") != "global",
    )


def _whole_title(section: Section) -> str:
    """Among patterns, a number such as P99 is a part of the title."""
    return section.heading.text.lstrip(" #").strip()


def _meta(file: File, line: Line, text: str) -> Json:
    try:
        return msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, RecursionError):
        raise file.refusal(line.number, "`meta` is no JSON object. Mend or remove it.") from None


def _tags(file: File, line: Line, text: str) -> list[str]:
    if not text.startswith(("- ", "* ")):
        return _tags_in_a_row(text)
    items = yaml_text.load(file, line.number + 1, re.sub(r"(?m)^\*", "-", text))
    if not all(isinstance(each, str) for each in items):
        raise file.refusal(line.number, "Each tag is one word or phrase. Put quotes around it.")
    return list(map(str, items))


def _tags_in_a_row(text: str) -> list[str]:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=list[str])
    parts = re.split("[,，、;；]", text.strip("[]【】［］"))
    return [tag for part in parts if (tag := part.strip().strip("\"'“”"))]


def _domain(lesson: Lesson) -> str | None:
    if lesson.load is Load.ALWAYS:
        return None
    return lesson.track.value if lesson.track in DOMAINS else "general"


def _labels(lessons: list[Lesson]) -> Iterator[str]:
    """A principle keeps the number that it came with, unless an earlier one has it."""
    given = [str(each.headers.get(LABEL)) for each in lessons]
    unused = {label for label in given if re.fullmatch(r"P\d{1,9}", label)}
    taken = frozenset(unused)
    spare = (label for n in itertools.count(1) if (label := f"P{n:03}") not in taken)
    for label in given:
        yield label if label in unused else next(spare)
        unused.discard(label)


def _written(lesson: Lesson, heading: str, level: int) -> str:
    """Backslashes spoil a code sample, so a body gets them only if it would be misread."""
    top = "\n".join([heading, *(f"{name}: {value}".rstrip() for name, value in _headers(lesson))])
    body = entries.trimmed(entries.lines_of(lesson.statement))
    trial = f"{top}\n---\n{body}\n\n{top}\n---\n"
    with contextlib.suppress(TaskError):
        found, _ = markdown.sections(File.unsaved("", trial), level)
        if [each.statement for each in found] == [body, ""]:
            return f"{top}\n---\n{body}"
    return f"{top}\n---\n{markdown.escaped(body)}"


def _headers(lesson: Lesson) -> Iterator[tuple[str, str]]:
    kept = {"category": lesson.track.value} if lesson.load is Load.ALWAYS else {}
    for name, value in (kept | lesson.headers).items():
        if markdown.is_header_name(name) and markdown.field_name(name) not in markdown.FIELDS:
            yield from ((name, written(each)) for each in str(value).split("\n"))
    for name in _TEXT_FIELDS:
        if text := getattr(lesson, name):
            yield name, written(text)
    if lesson.tags:
        plain = f"[{', '.join(lesson.tags)}]"
        is_safe = _tags_in_a_row(plain) == list(lesson.tags) and written(plain) == plain
        yield "tags", plain if is_safe else msgspec.json.encode(lesson.tags).decode()
    fields = to_json(lesson)
    if lesson.load in (Load.ALWAYS, Load.RELEVANT):
        del fields["load"]  # the file says it, and so an entry can be moved by hand
    meta = {name: fields[name] for name in (*_FROM_META, "scope", "belief") if fields.get(name)}
    yield "id", lesson.lesson_id
    yield "meta", msgspec.json.encode(meta).decode()


def _index_line(lesson: Lesson) -> str:
    return "- " + entries.one_line(": ".join(filter(None, (lesson.title, lesson.context))))


def _joined(title: str, parts: list[str]) -> str:
    return "\n\n".join([f"# {title}", *parts]) + "\n"
