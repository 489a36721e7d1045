"""Hides keys and passwords of known shapes, and tells their author where it did."""

import re
from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct, structs

from persona_tasks.features.learning.contract.requests import Citation
from persona_tasks.system import tokens

R = TypeVar("R", bound=Struct)

_MASK = "[masked]"
# Twelve letters and digits in a row, with some of each. No name or number looks like that.
_RANDOM = r"(?=[\w.+/=-]{0,200}?(?=[a-zA-Z]{0,11}\d)(?=\d{0,11}[a-zA-Z])[a-zA-Z\d]{12})"
_VALUE = r"[\w.+/=-]*[\w+/=-]"
_IS = r"[\"']?\s?(?:[:=：]|is |是)\s?[\"']?"
_SHAPES = (  # what leads up to a secret and stays, and the secret
    (r"\b", rf"(?:sk-|[sr]k_(?:live|test)_|github_pat_|glpat-|xox[a-z]-|whsec_){_RANDOM}{_VALUE}"),
    (r"\b", r"(?:hf_|npm_)[a-zA-Z\d]{20,}"),
    ("", "|".join(tokens.SHAPES)),
    (r"\b", r"eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*"),
    (r"(?i:\bbearer )", _RANDOM + _VALUE),
    (rf"(?i:authorization{_IS}basic )", r"[a-zA-Z\d+/]{8,}=*"),
    (rf"(?i:(?:(?:api|access|secret|private)[ _-]?key|token|secret|密钥){_IS})", _RANDOM + _VALUE),
    (
        rf"(?i:(?:passw(?:or)?d|密码){_IS})",
        r"(?![$<{%])(?=[!#-&(-~]{0,200}\d)[!#-&(-~]{6,}[\w!#$%&*=@]",
    ),
    (r"://[^\s/:@]{1,64}:", r"(?![$<{%])[^\s/@]{1,200}(?=@)"),
    ("", r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"),
)
_SECRET = re.compile("|".join(f"{lead}({secret})" for lead, secret in _SHAPES), re.ASCII)


def masked(text: str) -> str:
    """The text gets no longer, so it keeps its limit."""

    def hide(found: re.Match[str]) -> str:
        hidden = len(found[found.lastindex or 0])
        return found[0][:-hidden] + (_MASK if hidden >= len(_MASK) else "*" * hidden)

    return _SECRET.sub(hide, text)


def reported(reply: R, texts: dict[str, object], citations: Iterable[Citation] = ()) -> R:
    """The reply, with the names of those texts that are not stored as they were given."""
    for number, cited in enumerate(citations):
        texts = texts | {
            f"evidence[{number}].excerpt": cited.excerpt,
            f"evidence[{number}].rationale": cited.rationale,
        }
    names = [name for name, text in texts.items() if type(text) is str and _SECRET.search(text)]
    return structs.replace(reply, masked_fields=names) if names else reply
