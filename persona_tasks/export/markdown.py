"""One file for a person to read."""

import re
from collections.abc import Iterable, Iterator

from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import Kind, Origin
from persona_tasks.events.blocks import PROSE
from persona_tasks.events.steps import Step
from persona_tasks.events.transcript import render as render_transcript
from persona_tasks.export.source import Source, iso_time
from persona_tasks.text import harmless, size

_HELD_PROSE_CHARS = 4 * MIB
_PROMPT_HEADINGS = {
    Origin.ASSISTANT: "Prompt, written by an AI",
    Origin.COMMAND_LINE: "Prompt, from the command line",
    Origin.REPLAY: "Prompt, made for a replay",
    Origin.LEARNING: "Prompt, made for learning",
}


def render(source: Source) -> Iterator[bytes]:
    return map(str.encode, _sections(source))


def transcript(source: Source) -> Iterator[str]:
    """The archived transcript, or else one made from the events so far."""
    if source.file(Kind.TRANSCRIPT):
        yield from source.text(Kind.TRANSCRIPT)
        return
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


def _sections(source: Source) -> Iterator[str]:
    task, usage = source.task, source.task.usage
    facts = {
        "Task": task.task_id,
        "Status": f"{task.status} ({task.stop_reason})" if task.stop_reason else task.status,
        "Problem": task.error_message,
        "Incomplete": source.shortfall,
        "Worker": task.worker,
        "Created": iso_time(task.created_at),
        "Follows": task.after_task_id,
        "Events": f"{task.capture.after_seq:,}",
        "Tokens": usage and f"{usage.input_tokens:,} in, {usage.output_tokens:,} out",
    }
    yield f"# {_inline(task.title or task.task_id)}\n\n"
    yield from (f"- {name}: {_inline(str(fact))}\n" for name, fact in facts.items() if fact)
    yield f"\n# {_PROMPT_HEADINGS[task.origin]}\n\n"
    yield from _quoted(source.text(Kind.PROMPT))
    if source.file(Kind.BRIEFING):
        yield "# Briefing\n\n"
        yield from _quoted(source.text(Kind.BRIEFING))
    yield "# Report\n\n"
    yield from _quoted(source.text(Kind.REPORT)) if source.file(Kind.REPORT) else ["None.\n\n"]
    if snapshots := source.snapshots():
        yield "# Snapshots\n\n| Path | Size | SHA-256 |\n|---|---|---|\n"
        for each in snapshots:
            yield f"| {_inline(str(each.source_path))} | {size(each.bytes)} | {each.sha256} |\n"
        yield "\n"
    yield "# Transcript\n\n"
    yield from _readable(transcript(source))


def _quoted(pieces: Iterable[str]) -> Iterator[str]:
    """A quote keeps the text's own headings and unclosed fences from taking over the file."""
    yield "> "
    yield from (piece.replace("\n", "\n> ") for piece in _readable(pieces))
    yield "\n\n"


def _readable(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        text, held = held + piece, "\r" if piece.endswith("\r") else ""  # its LF may come next
        yield harmless(text.removesuffix(held))
    yield harmless(held)


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~]|\b_|_\b", r"\\\g<0>", " ".join(harmless(text).split()))
