"""NAME/SKILL.md: YAML front matter and a body. Imported, it is one procedure."""

import re
from itertools import dropwhile
from typing import Any

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.terms import Belief, LessonKind, Track
from persona_tasks.features.learning.files import entries, yaml_text
from persona_tasks.features.learning.files.entries import Contents, File, FileEntry, one_line

FRONT_MATTER = "---"  # where a lesson's headers keep the further keys, as YAML

_IDS, _DIGEST = "persona-tasks-lessons", "persona-tasks-sha256"
_MAX_DESCRIPTION, _MAX_COMPATIBILITY = 1024, 500
_NAME_RULE = "1 to 64 lowercase letters, digits and single inner hyphens"
_PARTS = {"steps": "Steps", "why": "Why", "generalize": "In general", "invalidates_when": "Until"}


def read(file: File, folder_name: str, *, is_alone: bool = False) -> Contents:
    """A file that is imported alone may lie in a folder of any name."""
    lines = list(dropwhile(lambda each: not each.text.strip(), file.lines()))
    rules = [number for number, line in enumerate(lines) if line.text.rstrip() == "---"]
    first = lines[0].number if lines else 1
    if len(rules) < 2 or rules[0] != 0:
        raise file.refusal(first, "A skill begins with YAML front matter between two `---` lines.")
    front_lines = [each.text for each in lines[1 : rules[1]]]
    front = _load(file, first, "\n".join(front_lines))

    def line_of(key: str) -> int:
        places = (n for n, text in enumerate(front_lines, first + 1) if text.startswith(key))
        return next(places, first)

    name, description = front.pop("name", None) or folder_name, front.pop("description", None)
    if not (isinstance(name, str) and _is_name(name)):
        raise file.refusal(line_of("name"), f"A skill needs a `name` of {_NAME_RULE}.")
    if name != folder_name and not is_alone:
        raise file.refusal(line_of("name"), "A skill's `name` is its folder's. Rename either.")
    if not (isinstance(description, str) and 0 < len(description.strip()) <= _MAX_DESCRIPTION):
        problem = f"A skill needs a `description` of 1 to {_MAX_DESCRIPTION:,} characters."
        raise file.refusal(line_of("description"), problem)
    if len(str(front.get("compatibility", ""))) > _MAX_COMPATIBILITY:
        problem = f"`compatibility` may have {_MAX_COMPATIBILITY} characters. Shorten it."
        raise file.refusal(line_of("compatibility"), problem)
    if not isinstance(metadata := front.pop("metadata", None) or {}, dict):
        raise file.refusal(line_of("metadata"), "`metadata` must map names to values.")
    named, digest = str(metadata.pop(_IDS, "")).split(), metadata.pop(_DIGEST, None)
    front |= {"metadata": metadata} if metadata else {}
    body = entries.trimmed([each.text for each in lines[rules[1] + 1 :]])
    said = {"title": str(name), "context": description.strip(), "statement": body}
    said |= {"kind": LessonKind.PROCEDURE, "track": Track.SKILLS}
    entry = FileEntry(
        file,
        first,
        (lines[0].start, len(file.text.rstrip())),
        entries.checked_words(file, first, said),
        entries.checked_headers(file, first, {FRONT_MATTER: yaml_text.dump(front)}),
        tuple(entries.checked_id(file, line_of("metadata"), each) for each in named),
        is_as_exported=digest == _digest(description, body),
    )
    return Contents([entry])


def write(name: str, description: str | None, lessons: list[Lesson]) -> str:
    if not _is_name(name):
        raise TaskError(Code.INVALID, f"The folder names the skill, so give it {_NAME_RULE}.")
    if not lessons:
        raise TaskError(Code.INVALID, "No lesson in use matches. Accept some, or choose others.")
    only, front = lessons[0] if len(lessons) == 1 else None, {}
    if only and FRONT_MATTER in only.headers:
        front = _kept(only)
        body = "\n\n".join([only.statement, *_parts(only)])
    else:
        body = "\n\n".join(map(_section, lessons))
    titles = one_line("; ".join(each.title for each in lessons))
    description = (description or "").strip() or (only.context.strip() if only else "")
    description = description or f"Lessons on: {titles}"[:_MAX_DESCRIPTION]
    ours = {_IDS: " ".join(each.lesson_id for each in lessons), _DIGEST: _digest(description, body)}
    metadata = front.pop("metadata", None)
    metadata = (metadata if isinstance(metadata, dict) else {}) | ours
    front = {"name": name, "description": description, **front, "metadata": metadata}
    return f"{front_matter(front)}\n{body}\n"


def front_matter(front: object) -> str:
    return f"---\n{yaml_text.dump(front)}---\n"


def _is_name(name: str) -> bool:
    return len(name) <= 64 and re.fullmatch(r"[a-z0-9]+(?:-[a-z0-9]+)*", name) is not None


def _digest(description: str, body: str) -> str:
    """It is kept in the file alone, and tells whether someone has edited that."""
    return ids.digest(one_line(description), one_line(body))


def _section(lesson: Lesson) -> str:
    is_settled = lesson.belief in (Belief.SUPPORTED, Belief.NOT_APPLICABLE)
    label = "untested" if lesson.kind is LessonKind.PROCEDURE else "unconfirmed"
    label = "contested" if lesson.belief is Belief.CONTESTED else label
    conditions = [f"{name} is {value}" for name, value in lesson.match.items()]
    when = "; ".join(filter(None, [lesson.context, *conditions]))
    heading = f"## {one_line(lesson.title)}" + ("" if is_settled else f" ({label})")
    parts = [heading, when and f"When: {when}", lesson.statement.strip(), *_parts(lesson)]
    return "\n\n".join(filter(None, parts))


def _parts(lesson: Lesson) -> list[str]:
    return [f"{label}: {text}" for name, label in _PARTS.items() if (text := getattr(lesson, name))]


def _kept(lesson: Lesson) -> dict[Any, Any]:
    """A bundle may have put anything there, so it is read as carefully as a file."""
    file = File.unsaved(f"The front matter of {lesson.lesson_id}", "")
    front = _load(file, 0, str(lesson.headers[FRONT_MATTER]))
    return {key: value for key, value in front.items() if key not in ("name", "description")}


def _load(file: File, first: int, text: str) -> dict[Any, Any]:
    front = yaml_text.load(file, first + 1, text)
    if not isinstance(front, dict):
        raise file.refusal(first + 1, "Front matter is `name: value` lines. Correct it.")
    return front
