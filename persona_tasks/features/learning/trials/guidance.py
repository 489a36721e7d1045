"""Reads and replaces a published file, and works out how to take a change out of it again."""

import contextlib
import hashlib
import os
import stat
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches
from itertools import pairwise
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.contract.trials import MAX_GUIDANCE_BYTES, Candidate
from persona_tasks.system.disk import sync_file, sync_folder, write_at
from persona_tasks.system.text import common_lines

Lines = list[str]

_TELLING_CHARS = 12  # a shorter line, such as a code fence, may well be the owner's own


def version_of(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()


def read(path: Path) -> str | None:
    """Its exact text, or None if it is absent. `path` had no link in it when it was allowed."""
    if Path(os.path.realpath(path)) != path:
        raise TaskError(Code.LEARN_SCOPE_MISMATCH, f"{path} now leads through a link. Remove that.")
    if not path.exists():
        return None
    if not path.is_file() or path.stat().st_size > MAX_GUIDANCE_BYTES:
        raise TaskError(Code.INVALID, f"{path} is not a regular file of at most 256 KiB.")
    try:
        return path.read_bytes().decode()
    except UnicodeError:
        raise TaskError(Code.INVALID, f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def replace(candidate: Candidate, old: str | None, new: str | None) -> None:
    """Atomically, and only while the file still holds `old`. None is no file."""
    path, draft = Path(str(candidate.path)), _draft_of(candidate)
    refuse_moved(path, old)
    if new is None:
        path.unlink(missing_ok=True)
    else:
        for folder in reversed([each for each in path.parents if not each.exists()]):
            folder.mkdir()
            sync_folder(folder.parent)
        remove_draft(candidate)
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            if old is not None:
                os.fchmod(fd, stat.S_IMODE(path.stat().st_mode))
            write_at(fd, new.encode(), 0)
            sync_file(fd)
            refuse_moved(path, old)  # the sync took time
            draft.rename(path)
        finally:
            os.close(fd)
            remove_draft(candidate)
    sync_folder(path.parent)


def remove_draft(candidate: Candidate) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        _draft_of(candidate).unlink()


def without(candidate: Candidate, current: str | None) -> str | None:
    """`current` without the candidate's change, but with later edits. Raises on a conflict."""
    if current is None or current in (candidate.text, candidate.base_text):
        return None if current is None else candidate.base_text
    published, edited, before = map(_lines, (candidate.text, current, candidate.base_text or ""))
    merged: list[str] = []
    for stretch in _stretches(published, edited, before):
        if (resolved := _undone(*stretch)) is None:
            raise TaskError(
                Code.LEARN_VERSION_CONFLICT,
                f"The published lines of {candidate.path} were edited near line {len(merged) + 1}. "
                "Put the old text back there by hand, then revert again.",
            )
        merged += resolved
    if merged[-1:] == edited[-1:] and current and not current.endswith("\n"):
        merged[-1] = current.splitlines(keepends=True)[-1]
    _refuse_leftover(candidate, "".join(merged))
    return "".join(merged)


def lines_left(candidate: Candidate, current: str) -> list[int]:
    """The numbers of the lines that are, or were edited from, those that it published."""
    added, before = list(_gained(candidate.base_text, candidate.text)), candidate.base_text or ""
    own = set(map(_squeezed, before.split("\n")))

    def is_ours(line: str) -> bool:
        shares = (each for each in added if min(len(each), len(line)) >= _TELLING_CHARS)
        is_part = any(each in line or line in each for each in shares)
        return line not in own and (is_part or bool(get_close_matches(line, added, 1)))

    lines = enumerate(map(_squeezed, current.split("\n")), 1)
    return [number for number, line in lines if line and is_ours(line)]


def rewrites(later: Candidate, earlier: Candidate) -> bool:
    """Whether reverting `later` would bring back lines that `earlier` published."""
    taken = _gained(later.text, later.base_text)
    return bool(taken & _gained(earlier.base_text, earlier.text))


def holds(candidate: Candidate, current: str | None) -> bool:
    """Whether the text has the candidate's change in it, perhaps among later edits."""
    with contextlib.suppress(TaskError):
        return without(candidate, current) != current
    return False


def _stretches(published: Lines, edited: Lines, before: Lines) -> Iterator[list[Lines]]:
    """The three texts side by side, cut before and after each line that all of them share."""
    in_edited, in_before = _positions(published, edited), _positions(published, before)
    cuts = [(0, 0, 0)]
    for line in sorted(in_edited.keys() & in_before.keys()):
        cuts += [(line + past, in_edited[line] + past, in_before[line] + past) for past in (0, 1)]
    cuts.append((len(published), len(edited), len(before)))
    for starts, ends in pairwise(cuts):
        bounds = zip((published, edited, before), starts, ends, strict=True)
        yield [lines[start:end] for lines, start, end in bounds]


def _positions(lines: Lines, other: Lines) -> dict[int, int]:
    """Where `other` has each of these lines, if it has kept it."""
    blocks = SequenceMatcher(a=lines, b=other).get_matching_blocks()
    return {each.a + n: each.b + n for each in blocks for n in range(each.size)}


def _undone(published: Lines, edited: Lines, before: Lines) -> Lines | None:
    """One stretch without our change, also where an edit touches that. None if it was edited."""
    if before in (published, edited):
        return edited
    if edited == published:
        return before
    start = common_lines(published, before)
    end = common_lines(published[start:][::-1], before[start:][::-1])
    added, removed = published[start : len(published) - end], before[start : len(before) - end]
    places = [n for n in range(len(edited)) if added and edited[n : n + len(added)] == added]
    if len(places) == 1:
        return [*edited[: places[0]], *removed, *edited[places[0] + len(added) :]]
    own = set(edited).difference(before)
    is_left = any(get_close_matches(line, own, 1) for line in added if line.strip())
    is_undone_by_hand = not is_left and set(removed).issubset(edited)
    return edited if is_undone_by_hand else None


def _refuse_leftover(candidate: Candidate, merged: str) -> None:
    """A merge takes lines that were moved, copied or wrapped anew for the owner's own."""
    left, before = _squeezed(merged), _squeezed(candidate.base_text or "")
    for line in _gained(candidate.base_text, candidate.text):
        if len(line) >= _TELLING_CHARS and left.count(line) > before.count(line):
            raise TaskError(
                Code.LEARN_VERSION_CONFLICT,
                f"Published lines of {candidate.path} were moved, copied or wrapped anew. "
                "Take them out by hand, then revert again.",
            )


def _gained(old: str | None, new: str | None) -> Counter[str]:
    """The lines that `new` has more of, whatever their spacing."""

    def counted(text: str | None) -> Counter[str]:
        return Counter(filter(None, map(_squeezed, (text or "").splitlines())))

    return counted(new) - counted(old)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _lines(text: str) -> list[str]:
    """The last is ended too, or a merge could join it to the next."""
    ending = "" if not text or text.endswith("\n") else "\r\n" if "\r\n" in text else "\n"
    return (text + ending).splitlines(keepends=True)


def refuse_moved(path: Path, expected: str | None) -> None:
    if read(path) != expected:
        raise TaskError(
            Code.LEARN_VERSION_CONFLICT,
            f"{path} has changed since the candidate was made. Make a new one from today's text.",
        )


def _draft_of(candidate: Candidate) -> Path:
    return Path(str(candidate.path)).with_name(f".{candidate.candidate_id}")
