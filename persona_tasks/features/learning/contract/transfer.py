"""The shapes of importing and exporting lessons."""

from typing import Annotated, Literal

from msgspec import Meta

from persona_tasks.contract.wire import PathText, Request, Sha256, Shape
from persona_tasks.features.learning.contract.requests import Ids
from persona_tasks.features.learning.contract.terms import Load, Track

Format = Literal["evo-memory", "skill", "bundle"]
Description = Annotated[str, Meta(max_length=1024)]


class Import(Request, frozen=True):
    path: PathText
    project: PathText | None = None
    preview: bool = False  # change nothing
    expected_sha256: Sha256 | None = None  # a preview's, so that the owner gets what they saw


class ImportedEntry(Shape, frozen=True, kw_only=True):
    file: str
    line: int
    title: str
    load: Load
    is_new: bool
    lesson_id: str | None  # None: it is new, and this is a preview
    supersedes: str | None = None  # once it is accepted
    missing: list[str] = []


class Imported(Shape, frozen=True):
    format: Format
    sha256: str
    task_id: str | None  # None: a preview, or nothing was new
    items: list[ImportedEntry]
    notes: list[str]  # what is left out, or comes in changed


class Export(Request, frozen=True):
    path: PathText
    format: Format
    force: bool = False
    lesson_ids: Ids = ()
    track: Track | None = None
    project: PathText | None = None
    description: Description | None = None  # a skill's
    excerpts: bool = False  # in a bundle


class Exported(Shape, frozen=True):
    paths: list[str]
    lesson_ids: list[str]
