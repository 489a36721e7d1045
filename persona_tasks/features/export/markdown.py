"""One file for a person to read."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from persona_tasks.capture.formats.blocks import PROSE
from persona_tasks.capture.formats.steps import Step
from persona_tasks.capture.formats.transcript import ACTIVE
from persona_tasks.capture.formats.transcript import render as render_transcript
from persona_tasks.capture.formats.usage import cost_in_words, in_words
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.replies import Descriptor
from persona_tasks.contract.terms import Kind, Origin
from persona_tasks.features.export.source import ExportedTask, iso_time
from persona_tasks.system.text import harmless, size

_HELD_PROSE_CHARS = 4 * MIB
_PROMPT_HEADINGS = {
    Origin.ASSISTANT: "Prompt, written by an AI",
    Origin.COMMAND_LINE: "Prompt, from the command line",
    Origin.REPLAY: "Prompt, made for a replay",
    Origin.IMPORT: "First prompt of an imported session",
    Origin.LEARNING: "Prompt, made for learning",
}


def render(source: ExportedTask) -> Iterator[bytes]:
    return map(str.encode, _sections(source))


def transcript(source: ExportedTask) -> Iterator[str]:
    """The archived transcript, or else one made from the events so far."""
    return source.text(Kind.TRANSCRIPT) if source.file(Kind.TRANSCRIPT) else _from_events(source)


def _from_events(source: ExportedTask) -> Iterator[str]:
    steps = ((step, event.document_id) for step, event in source.steps())
    for first in steps:
        yield from render_transcript(_stretch(first, steps))


def _stretch(
    first: tuple[Step, str], rest: Iterator[tuple[Step, str]]
) -> Iterator[tuple[Step, str]]:
    """A transcript holds each message whole, so an endless one must be broken off."""
    yield first
    chars = 0
    for step, document_id in rest:
        yield step, document_id
        chars += len(step.text) if step.role in PROSE else 0
        if chars > _HELD_PROSE_CHARS:
            return


def _sections(source: ExportedTask) -> Iterator[str]:
    task, usage = source.task, source.task.usage
    facts = {
        "Task": task.task_id,
        "Status": f"{task.status} ({task.stop_reason})" if task.stop_reason else task.status,
        "Problem": task.error_message,
        "Incomplete": source.shortfall,
        "Worker": task.worker,
        "Created": iso_time(task.created_at),
        "Started": task.started_at and iso_time(task.started_at),
        "Ended": task.ended_at and iso_time(task.ended_at),
        "Follows": task.after_task_id,
        "Events": f"{task.capture.after_seq:,}",
        "Model": task.model,
        "Tokens": usage and in_words(usage),
        "Cost": usage and cost_in_words(usage),
    }
    yield f"# {_inline(task.title or task.task_id)}\n\n"
    yield from (f"- {name}: {_inline(str(fact))}\n" for name, fact in facts.items() if fact)
    yield "\n"
    for file in source.files_of(Kind.PROMPT):
        yield from _set_off(_PROMPT_HEADINGS[task.origin], source, file)
    for file in source.files_of(Kind.ATTACHMENT):
        yield from _set_off(f"Attachment: {_inline(str(file.source_path))}", source, file)
    if briefing := source.file(Kind.BRIEFING):
        yield from _set_off("Briefing", source, briefing)
    report = source.file(Kind.REPORT)
    yield from _set_off("Report", source, report) if report else ["# Report\n\nNone.\n\n"]
    if snapshots := source.files_of(Kind.SNAPSHOT):
        yield "# Snapshots\n\n| Path | Size | SHA-256 |\n|---|---|---|\n"
        for each in snapshots:
            yield f"| {_inline(str(each.source_path))} | {size(each.bytes)} | {each.sha256} |\n"
        yield "\n"
    yield "# Transcript\n\n"
    # An archived transcript may be from a release that let a message's Markdown run on.
    yield from _readable(_from_events(source))


def _set_off(heading: str, source: ExportedTask, file: Descriptor) -> Iterator[str]:
    """A quote keeps a text's headings and unclosed fences from taking over the file.

    A text with HTML or an image becomes a code block instead.
    """
    margin = "    " if _is_active(source.text_of(file)) else "> "
    yield f"# {heading}\n\n{margin}"
    yield from (piece.replace("\n", f"\n{margin}") for piece in _readable(source.text_of(file)))
    yield "\n\n"


def _is_active(pieces: Iterable[str]) -> bool:
    return any(
        ACTIVE.search(before[-1:] + piece) for before, piece in pairwise(chain([""], pieces))
    )


def _readable(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        text, held = held + piece, "\r" if piece.endswith("\r") else ""  # its LF may come next
        yield harmless(text.removesuffix(held))
    yield harmless(held)


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~]|\b_|_\b", r"\\\g<0>", " ".join(harmless(text).split()))
