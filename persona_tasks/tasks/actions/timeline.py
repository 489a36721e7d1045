"""A stretch of a task's events, as a person would read them."""

from itertools import islice

from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.archive.store import Archive
from persona_tasks.capture.formats import tool_use
from persona_tasks.capture.formats.blocks import PROSE, Block, Joiner
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.sifting import Sieve, is_error
from persona_tasks.capture.formats.steps import Step, StepRole, well_formed
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import Channel, Origin
from persona_tasks.contract.timeline import GetTimeline, Timeline, TimelineItem
from persona_tasks.tasks.action import Actions

_PAGE_ITEMS = 200
_EDGE_STEPS = 20  # of an event with very many
_PAGE_BYTES = 4 * MIB
_SIFTED = (20_000, 16 * MIB)  # the events and bytes that a filter looks at for one page
_AWAITED_EVENTS = 100
_PAGE_CHARS, _PROSE_CHARS = 100_000, 20_000
_RENDERED = (*PROSE, StepRole.TOOL_CALL, StepRole.CHANGE)  # their text takes time to lay out
# Open items are sent again with the next page, so they must stay well under a page.
_OPEN_BYTES = MIB

_Place = tuple[int, int, Channel | None]  # an event's seq, time and channel


actions = Actions()


@actions.add(owner="tasks.timeline", repeatable=True)
def timeline(archive: Archive, request: GetTimeline) -> Timeline:
    """Events after a seq, for reading.

    They are joined and clipped. Go on from `resumeSeq`, and replace the items after it.
    """
    reader, origin = archive.task(request.task_id).reader(), archive.row(request.task_id).origin
    interpreter = interpreter_for(reader, is_replay=origin.is_recorded)
    joiner, sieve = Joiner[_Place](), Sieve[_Place](request.only)
    limit, most_bytes = _SIFTED if request.only else (request.limit, _PAGE_BYTES)
    only_persons = request.only == "requests" and origin is Origin.IMPORT
    blocks: list[Block[_Place]] = []
    seq, size, chars, open_size = request.after_seq, 0, 0, 0
    for event in islice(reader.events(request.after_seq), limit):
        seq, finished = seq + 1, []
        if only_persons and event.entry.channel is not Channel.PERSON:
            continue
        for step in _steps(reader, event, interpreter):
            place = (seq, step.at or event.entry.created_at, event.entry.channel)
            finished += joiner.add(step, place)
        if finished and finished[-1].last[0] == seq:  # or this event would be sent in two pages
            finished += joiner.close()
        opened_at = joiner.open[0].first[0] if joiner.open else seq
        open_size = event.entry.size + (open_size if opened_at < seq else 0)
        if open_size > _OPEN_BYTES or seq - opened_at >= limit - 1:
            finished += joiner.close()
        blocks += (kept := sieve.sift(finished))
        size += event.entry.size
        chars += sum(min(each.chars, _PROSE_CHARS) for each in kept if each.step.role in _RENDERED)
        if len(blocks) >= _PAGE_ITEMS or size >= most_bytes or chars >= _PAGE_CHARS:
            break
    is_complete = seq >= reader.totals.events
    # A result that is still to come is kept only if its call is read with it.
    recent = (each for each in sieve.awaited.values() if seq - each.first[0] < _AWAITED_EVENTS)
    growing = [*joiner.open, *(recent if is_complete else ())]
    resume_seq = min((each.first[0] - 1 for each in growing), default=seq)
    items = [_item(block, origin) for block in (*blocks, *sieve.sift(joiner.open))]
    return Timeline(items, seq, resume_seq, is_complete)


def _steps(reader: Reader, event: Document, interpreter: Interpreter) -> list[Step]:
    try:
        steps = steps_of(reader, event, interpreter)
    except TaskError as error:
        if error.code is not Code.SOURCE_CHANGED:
            raise
        return [Step(StepRole.DAMAGED)]
    if len(steps) <= 2 * _EDGE_STEPS:
        return steps
    return [*steps[:_EDGE_STEPS], Step(StepRole.OTHER, "…"), *steps[-_EDGE_STEPS:]]


def _item(block: Block[_Place], origin: Origin) -> TimelineItem:
    step, headline, diff = block.step, "", ""
    if step.role is StepRole.TOOL_CALL:
        headline, diff = tool_use.describe_call(step.text)
    elif step.role is StepRole.CHANGE:
        diff = tool_use.diff(step.before, step.text)
    text, tail = (block.head, block.tail) if block.left_out else (block.head + block.tail, "")
    text = text[:_PROSE_CHARS]
    return TimelineItem(
        role=step.role,
        seq=block.first[0],
        last_seq=block.last[0],
        event_count=block.steps,
        created_at=block.first[1],
        name=well_formed(step.name[:200]),
        headline=well_formed(headline),
        text=well_formed(text),
        left_out_chars=block.chars - len(text) - len(tail),
        tail=well_formed(tail),
        diff=well_formed(diff),
        call_id=step.key and well_formed(step.key[:200]),
        by_person=block.first[2] is Channel.PERSON and step.is_prompt,
        is_request=step.is_prompt and origin.is_recorded,
        is_bookkeeping=step.role is StepRole.OTHER or (origin.is_recorded and _says_nothing(step)),
        failed=step.failed,
        is_error=is_error(block),
    )


def _says_nothing(step: Step) -> bool:
    """In an agent's own log. A program's line in no known format may be all that it says."""
    is_aside = step.role is StepRole.INPUT and step.is_aside
    return is_aside or step.role in (StepRole.UNKNOWN, StepRole.ENDING)
