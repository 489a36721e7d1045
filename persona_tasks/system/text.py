"""Text for people: sizes in both directions, and untrusted text made harmless."""

import os
import re

# C0 but tab and LF, DEL, C1, the overrides that reorder text, and lone surrogates.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")

BRIEFING_START, BRIEFING_END = "<persona-tasks-recall>", "</persona-tasks-recall>"

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def harmless(text: str) -> str:
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def as_utf8(name: str | os.PathLike[str]) -> str:
    """A name on disk may be bytes that no reply or record can hold."""
    return os.fsencode(name).decode(errors="replace")


def without_briefing(text: str) -> str:
    """Agents echo what they were told, and the lessons in that are not their own words."""
    before, _, rest = text.partition(BRIEFING_START)
    return before + rest.rpartition(BRIEFING_END)[2] if BRIEFING_END in rest else text


def common_lines(old: list[str], new: list[str]) -> int:
    differing = (n for n, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(old), len(new)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def money(usd: float) -> str:
    """Cents would show a small task as free."""
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:,.2f}" if usd >= 0.1 or usd == 0 else f"${usd:.4f}"


def size(count: float) -> str:
    power = max(power for power in range(len(_UNITS)) if not power or count >= 1024**power)
    return f"{round(count / 1024**power, 1):g} {_UNITS[power]}"


def exact_size(count: int) -> str:
    power = max(power for power in range(len(_UNITS)) if count % 1024**power == 0)
    return f"{count // 1024**power} {_UNITS[power]}"


def parse_size(text: str) -> int:
    pattern = r"(\d{1,15}(?:\.\d{1,9})?) *(?:([KMGT])(?:iB)?|B)?"
    found = re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.ASCII)
    if found is None:
        raise ValueError("write bytes, or a size such as 512KiB, 64MiB or 2GiB")
    return int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))
