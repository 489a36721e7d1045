"""Masks tokens of well-known shapes with as many characters, so that offsets stay valid."""

import re

# A word's start: also after an escaped line feed, or a colour code. `task-…` is no `sk-…`.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[\[\d]m))"
_CHAR = r"[\w-]"
SHAPES = (
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}",
    rf"gl(?:pat|dt|rt|ptt)-{_CHAR}{{20,}}",
    r"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])",
    rf"{_START}sk-(?:proj|svcacct|admin|ant|or)-{_CHAR}{{20,}}",
    rf"{_START}sk-[A-Za-z0-9]{{20}}{_CHAR}*",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}=*",
    r"(?:xox[abeoprs]|xapp)-\d[A-Za-z0-9-]{9,}",
    r"(?<=hooks\.slack\.com/services/)T\w+/B\w+/\w+",
    rf"AIza{_CHAR}{{30,}}|ya29\.{_CHAR}{{30,}}|GOCSPX-{_CHAR}{{20,}}",
    rf"{_START}(?:hf_|npm_|gsk_|xai-|do[opr]_v1_|shpat_)[A-Za-z0-9]{{30,}}",
    rf"pypi-AgE{_CHAR}{{30,}}|AGE-SECRET-KEY-1[A-Z0-9]{{50,}}",
    rf"SG\.{_CHAR}{{22}}\.{_CHAR}{{43}}",
    rf"eyJ{_CHAR}{{8,2000}}\.eyJ{_CHAR}{{8,8000}}\.{_CHAR}*",  # a JSON Web Token
    rf"{_START}pt_{_CHAR}{{43}}(?!{_CHAR})",  # our own
)
# No token, and no private key, is longer.
LONGEST_CHARS = 16_000
_SHORTEST_CHARS = 15

_PEM = r"-----{} [A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----"
_BEGIN, _END = _PEM.format("BEGIN"), _PEM.format("END")
_GAP = r"(?:\s|\\{1,8}[nr])"
_LONG_WORD = re.compile(f"[!-~]{{{_SHORTEST_CHARS},}}")
_TOKEN = re.compile("|".join(SHAPES), re.ASCII)
# AWS's secret has no shape, and is known only by its name.
_NAMED = re.compile(
    r"(?i:secret_?access_?key|aws_session_token|sessiontoken)[\\\"' ]{0,10}[:=][\\\"' ]{0,10}"
    r"([A-Za-z0-9+/]{40,}=*)"
)
_PRIVATE_KEY = re.compile(
    rf"{_BEGIN}(?:(?:(?!-----).){{40,{LONGEST_CHARS}}}+{_END}"
    rf"|(?:{_GAP}++[A-Za-z0-9+/=]{{16,}}+)+)",  # one that is cut short
    re.S,
)
_KEYS_END = re.compile(_END)
_LINES_BACKWARDS = re.compile(
    r"(?:\s|[nr]?\\)*+[A-Za-z0-9+/=]{1,80}(?:(?:\s|[nr]?\\)++[A-Za-z0-9+/=]{60,80})+"
)
_KEPT = re.compile(r"(\\+[nr\"]|[\r\n\"])|.")


def spans(text: str) -> list[tuple[int, int]]:
    # The patterns are slow, so they get only the text in which they could match.
    words = (word.span() for word in _LONG_WORD.finditer(text))
    found = [each.span() for word in words for each in _TOKEN.finditer(text, *word)]
    found += [each.span() for each in _PRIVATE_KEY.finditer(text)]
    if "secret" in (lower := text.lower()) or "token" in lower:
        found += [each.span(1) for each in _NAMED.finditer(text)]
    for end in _KEYS_END.finditer(text):  # of a key whose start is cut off, so read backwards
        before = text[max(0, end.start() - LONGEST_CHARS) : end.start()]
        if lines := _LINES_BACKWARDS.match(before[::-1]):
            found.append((end.start() - lines.end(), end.end()))
    return found


def mask(text: str) -> str:
    return text if len(text) < _SHORTEST_CHARS else masked_at(text, spans(text))


def masked_at(text: str, places: list[tuple[int, int]]) -> str:
    """Line ends and quotes stay, so that lines and JSON keep their form."""
    parts, done = [], 0
    for start, end in sorted(places):
        if end > (start := max(start, done)):
            hidden = _KEPT.sub(lambda found: found[1] or "*", text[start:end])
            parts += [text[done:start], hidden]
            done = end
    return "".join([*parts, text[done:]])
