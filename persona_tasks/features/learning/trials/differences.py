"""A candidate's diff, in which nothing that an agent would read is hidden from the owner."""

import difflib
import re
import unicodedata

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_UNSEEN_CATEGORIES = ("Cc", "Cf", "Cn", "Co", "Zl", "Zp", "Zs")
# Letters and marks that take no room: fillers, variation selectors and the like.
_UNSEEN = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def visible_diff(old: str, new: str) -> str:
    """Line endings are shown only if the two texts do not all have the same."""
    has_mixed_endings = len(set(re.findall(r"\r?\n", f"{old} {new}"))) > 1
    found = list(difflib.unified_diff(_LINE.findall(old), _LINE.findall(new), "old", "new"))
    shown = [line.rstrip("\n") for line in found[:2]]
    for line in found[2:]:
        is_crlf = line.endswith("\r\n")
        text = line[1:].removesuffix("\r\n" if is_crlf else "\n")
        shown.append(line[0] + _visible(text) + "<CRLF>" * (is_crlf and has_mixed_endings))
        if not line.endswith("\n"):
            shown.append("\\ No newline at end of file")
    return "\n".join(shown)


def _visible(line: str) -> str:
    end = len(line.rstrip(" \t"))
    return "".join(
        f"<U+{ord(char):04X}>" if place >= end or _is_unseen(char) else char
        for place, char in enumerate(line)
    )


def _is_unseen(char: str) -> bool:
    is_blank = unicodedata.category(char) in _UNSEEN_CATEGORIES and char not in " \t"
    return is_blank or _UNSEEN.match(char) is not None
