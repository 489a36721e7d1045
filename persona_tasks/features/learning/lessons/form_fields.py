"""A lesson's fields as the texts of a form, and back."""

import os
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.features.learning.contract.records import Lesson, Signal
from persona_tasks.features.learning.contract.requests import Wording
from persona_tasks.features.learning.contract.terms import LessonKind, Load, Scope, Track
from persona_tasks.system.text import harmless

BLANK = dict.fromkeys(Wording.__struct_encode_fields__, "") | {
    "kind": LessonKind.CONSTRAINT.value,
    "track": Track.GENERAL.value,
    "load": Load.RELEVANT.value,
    "scope": Scope.GLOBAL.value,
}

_CONDITIONS = ("match", "revalidateOn")
_DOCUMENT = re.compile(rf"/tasks/({ids.TASK_ID})/documents/({ids.DOCUMENT_ID})\??([^#]*)")
_RING = re.compile(r"ring-[0-9a-f]{32}$")


def texts_of(lesson: Lesson) -> dict[str, str]:
    stored = to_json(lesson)
    stored["project"] = lesson.scope_id if lesson.scope is Scope.PROJECT else ""
    stored["tags"] = ", ".join(lesson.tags)
    for name in _CONDITIONS:
        stored[name] = "\n".join(f"{key} = {value}" for key, value in stored[name].items())
    for name in ("title", "tags", "project"):  # a browser drops these from a box of one line
        stored[name] = re.sub("[\r\n]", " ", stored[name])
    return {name: harmless(stored[name]) for name in BLANK}


def fingerprints(texts: Mapping[str, str]) -> dict[str, str]:
    """Hidden fields that tell later which texts the owner touched."""
    return {f"was-{name}": ids.digest(text) for name, text in texts.items()}


def changed(form: Mapping[str, str]) -> dict[str, str]:
    """Only these are sent, so an edit neither undoes another's nor stores our escapes."""
    given = (name for name in BLANK if name in form)
    return {name: form[name] for name in given if ids.digest(form[name]) != form.get(f"was-{name}")}


def wording(texts: Mapping[str, str], form: Mapping[str, str]) -> Json:
    """The arguments that set these texts. The scope and its folder go together."""
    arguments: Json = dict(texts)
    if "tags" in texts:
        arguments["tags"] = list(filter(None, map(str.strip, re.split("[,，、]", texts["tags"]))))
    arguments |= {name: _conditions(name, texts[name]) for name in _CONDITIONS if name in texts}
    if "scope" in texts or "project" in texts:
        folder = form.get("project", "").strip()
        is_project = form.get("scope") == Scope.PROJECT
        if is_project and not folder:
            raise TaskError(
                Code.INVALID, "Give the project's folder, or choose another scope.", "project"
            )
        if folder and "project" in texts and not is_project:
            raise TaskError(
                Code.INVALID, "Choose one project as the scope, or clear the folder.", "project"
            )
        if is_project and "project" in texts and not os.path.isdir(os.path.expanduser(folder)):
            raise TaskError(Code.INVALID, "There is no such folder.", "project")
        arguments |= {"scope": form.get("scope"), "project": folder if is_project else None}
    return arguments


def of_signal(signal: Signal) -> dict[str, str]:
    """What a lesson that is made from it starts with."""
    texts = {"caseSummary": signal.investigation.behaviour if signal.investigation else ""}
    return texts | (
        {"scope": Scope.PROJECT.value, "project": signal.project} if signal.project else {}
    )


def citations(form: Mapping[str, str]) -> list[Json]:
    """From the address of one of our pages, or a file's path."""
    source, cited = form.get("source", "").strip(), Json()
    if not source:
        return []
    if document := _DOCUMENT.search(source):
        cited = {name: at for name, at in parse_qsl(document[3]) if name in ("from", "to")}
        cited |= {"taskId": document[1], "documentId": document[2]}
    elif ring := _RING.search(source):
        cited = {"kind": "experiment", "ref": ring[0]}
    elif source.startswith("/"):
        cited = {"kind": "file", "ref": source}
    else:
        raise TaskError(
            Code.INVALID,
            "Cite the address of a document or a ring, or a file's absolute path.",
            "source",
        )
    return [cited | {"relation": form.get("relation")}]


def _conditions(field: str, text: str) -> dict[str, str]:
    found = {}
    for number, line in enumerate(text.split("\n"), 1):
        name, sign, value = map(str.strip, line.partition("="))
        if not (name and sign) and line.strip():
            raise TaskError(
                Code.INVALID, f"In {field}, write line {number} as name = value.", field
            )
        if name:
            found[name] = value
    return found
