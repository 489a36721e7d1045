"""From a ranked passage to a hit: its text is read from the pack, and the match is found in it."""

import json
import math
from bisect import bisect_right
from itertools import accumulate, islice

from msgspec import UNSET

from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.archive.store import Archive
from persona_tasks.capture.formats.steps import well_formed
from persona_tasks.capture.interpreting import interpreter_for
from persona_tasks.capture.masking import context_of, masked_text
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.terms import Kind, Origin
from persona_tasks.features.search.contract import Hit
from persona_tasks.features.search.index import SearchIndex
from persona_tasks.features.search.matching import Match, Matcher
from persona_tasks.features.search.passages import PassageSpan, said_by, telling_steps
from persona_tasks.features.search.ranking import Ranking
from persona_tasks.features.search.shard import Scope, Shard
from persona_tasks.features.search.speakers import speaker_of_document, speaker_of_event
from persona_tasks.features.search.words import Query, Term
from persona_tasks.system import tokens

_BEFORE_CHARS, _AFTER_CHARS = 60, 160
_RANKED_FOR_TASKS = 1000
_ALSO_IN_EVENTS = (Kind.PROMPT, Kind.ATTACHMENT, Kind.MESSAGE, Kind.REPORT)

_Weights = dict[Term, float]


def find_tasks(index: SearchIndex, query: Query, scope: Scope) -> list[str]:
    """All that have a match: by their best hit, and then, where none was ranked, the latest."""

    def rank(shards: list[Shard]) -> list[str]:
        ranking = Ranking(shards, query, scope)
        best = [task_id for task_id, _ in ranking.best(_RANKED_FOR_TASKS)]
        return list(dict.fromkeys([*best, *ranking.matching_tasks()]))

    return index.read(rank)


def find_hits(
    archive: Archive, index: SearchIndex, query: Query, scope: Scope, limit: int
) -> list[Hit]:
    def rank(shards: list[Shard]) -> tuple[list[tuple[str, PassageSpan]], _Weights]:
        ranking = Ranking(shards, query, scope)
        return ranking.best(5 * limit), {term: ranking.weight(term) for term in query.terms}

    places, weights = index.read(rank)
    matcher = Matcher(query.terms)
    hits: list[Hit] = []
    for task_id, place in places:
        try:
            hit = _hit(archive, task_id, place, matcher, weights)
        except (TaskError, IndexError):  # forgotten, damaged, or no longer as it was indexed
            continue
        same = next((n for n, earlier in enumerate(hits) if _repeats(hit, earlier)), None)
        if same is None:
            hits.append(hit)
        elif hit.kind != Kind.EVENT:
            hits[same] = hit
        if len(hits) == limit:
            break
    return hits


def _repeats(hit: Hit, earlier: Hit) -> bool:
    """A prompt or a report is also among the events, and a log or its fork can repeat a message."""
    if hit.snippet != earlier.snippet:
        return False
    if hit.origin is earlier.origin is Origin.IMPORT:
        return hit.said_at == earlier.said_at and hit.speaker == earlier.speaker
    kinds = {hit.kind, earlier.kind}
    is_echo = Kind.EVENT in kinds and not kinds.isdisjoint(_ALSO_IN_EVENTS)
    return is_echo and hit.task_id == earlier.task_id


def _hit(
    archive: Archive, task_id: str, place: PassageSpan, matcher: Matcher, weights: _Weights
) -> Hit:
    task = archive.task(task_id)
    reader = task.reader()
    document = reader.document(place.first)
    if document.entry.is_event:
        spanned = islice(reader.documents(place.first), place.last - place.first + 1)
        events = [each for each in spanned if each.entry.is_event]
        interpreter = interpreter_for(reader)
        steps = [telling_steps(reader, event, interpreter) for event in events]
        said = [said_by(each)[0] for each in steps]
        text = "".join(said)[place.start : place.start + place.chars]
        start, end = _best_match(matcher.find(text), weights)
        before, after = context_of(reader, events[0], events[-1])
        shown = _masked(before + "".join(said) + after, len(before) + place.start, len(text))
        starts = [0, *accumulate(map(len, said[:-1]))]
        which = bisect_right(starts, place.start + start) - 1
        document, inside = events[which], place.start + start - starts[which]
        speaker = speaker_of_event(task.receipt, document, steps[which])
        offset, chars = _in_line(reader, document, said[which][inside:], end - start)
    else:
        text = reader.text(document, place.start, place.chars)
        start, end = _best_match(matcher.find(text), weights)
        offset, chars = place.start + start, end - start
        speaker = speaker_of_document(task.pack.notes, document)
        shown = masked_text(reader, document, place.start, place.chars)
    described = reader.describe(document)
    return Hit(
        task_id=task_id,
        title=task.receipt.title,
        worker=task.receipt.worker,
        origin=task.receipt.origin,
        said_at=place.at,
        speaker=speaker,
        document_id=described.document_id,
        kind=described.kind,
        name=described.name,
        seq=document.seq if document.entry.is_event else UNSET,
        snippet=_snippet(shown, start),
        offset=offset,
        match_chars=chars,
    )


def _masked(text: str, start: int, chars: int) -> str:
    left = max(0, start - tokens.LONGEST_CHARS)
    return tokens.mask(text[left : start + chars + tokens.LONGEST_CHARS])[start - left :][:chars]


def _best_match(matches: list[Match], weights: _Weights) -> tuple[int, int]:
    """The match from which a snippet shows the most of the query."""

    def merit(match: Match) -> tuple[float, float, int]:
        shown = range(match.start - _BEFORE_CHARS, match.start + _AFTER_CHARS)
        near = {other.term for other in matches if other.start in shown}
        return (
            math.fsum(map(weights.__getitem__, near)),
            weights[match.term],
            match.end - match.start,
        )

    return max(matches, key=merit)[:2] if matches else (0, 0)


def _in_line(reader: Reader, event: Document, rest: str, match_chars: int) -> tuple[int, int]:
    """Where the match that `rest` starts with is in the event's own line, escaped or not."""
    line, match = reader.read(event).decode(errors="replace"), rest[:match_chars]
    for spell in (str, lambda text: json.dumps(text, ensure_ascii=False)[1:-1], _escaped):
        if (offset := line.find(spell(rest[: match_chars + 30].rstrip("\n")))) >= 0:
            return offset, len(spell(match))
    for spelt in (match, _escaped(match)):
        if (offset := line.find(spelt)) >= 0:
            return offset, len(spelt)
    return 0, 0


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _snippet(text: str, start: int) -> str:
    left, right = max(0, start - _BEFORE_CHARS), start + _AFTER_CHARS
    if left:
        left = text.find(" ", left, start) + 1 or left
    words = " ".join(well_formed(text[left:right]).split())
    return f"{'…' if left else ''}{words}{'…' if text[right:].strip() else ''}"
