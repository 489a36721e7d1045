"""Text and queries as FTS5 should see them. FTS5 itself folds case, and stems."""

import functools
import re
from dataclasses import dataclass
from itertools import filterfalse
from unicodedata import normalize

TOKENIZER = "porter unicode61 remove_diacritics 2"

_KANA, _HANGUL = "\u3041-\u3096\u30a1-\u30fa\u30fc", "\uac00-\ud7a3"
_CJK = f"{_KANA}{_HANGUL}\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
CJK_RUN = re.compile(f"[{_CJK}]+")
_WORD = re.compile(f"[{_CJK}]+|[^\\W_{_CJK}]+")
_COMPOUND = re.compile(f"[{_CJK}]+|[^\\s{_CJK}]+")
_WIDE = re.compile("[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+")
_BELOW_CJK = bytes(range(0xE3))  # in UTF-8, nothing from U+3000 on begins with one of these
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_CAMEL_CASE = re.compile(r"(?<![A-Za-z0-9])[A-Z]*+[a-z0-9]++[A-Z][A-Za-z0-9]*")
_QUOTED = re.compile(r'"([^"]*)"|“([^”]*)”|「([^」]*)」')
_UNTELLING = """
a about after all also am an and any are as at be been before but by can could did do does for from
had has have he her him his how i if in into is it its me my of on or our s she should so t than
that the their them then there these they this those to us was we were what when where which who
whom why will with would you your
什么 怎么 怎样 如何 为什 哪里 哪些 哪个 是否 我们 你们 他们 这个 那个 一个 请问 的 了 吗 呢 是
"""
_STOP_WORDS = frozenset(_UNTELLING.split())


@dataclass(frozen=True)
class Term:
    """One or more words in a row."""

    words: tuple[str, ...]

    @property
    def expression(self) -> str:
        """Quoted, and made of letters and digits only, so that it is never FTS5 syntax."""
        return f'"{spaced(" ".join(self.words))}"'


@dataclass(frozen=True)
class Query:
    required: list[Term]
    optional: list[Term]

    @property
    def terms(self) -> list[Term]:
        return [*self.required, *self.optional]


def spaced(text: str) -> str:
    """Chinese, Japanese and Korean need no spaces, so each character is indexed as a word."""
    return CJK_RUN.sub(lambda run: f" {' '.join(run[0])} ", text) if _may_have_cjk(text) else text


def plain_width(text: str) -> str:
    """Full-width letters and digits as their plain forms, one for one."""
    return _WIDE.sub(lambda run: normalize("NFKC", run[0]), text) if _may_have_cjk(text) else text


def _may_have_cjk(text: str) -> bool:
    """Far quicker than the patterns, which an arrow or a dash would otherwise call for."""
    return not text.isascii() and bool(text.encode(errors="ignore").translate(None, _BELOW_CJK))


def inner_words(text: str) -> str:
    """The parts of names such as parseConfig. FTS5 splits at punctuation by itself."""
    if text.islower():
        return ""
    with_capitals = " ".join(filterfalse(str.islower, text.split()))  # far less to search
    return " ".join(map(_parts_of, dict.fromkeys(_CAMEL_CASE.findall(with_capitals))))


@functools.lru_cache(4096)
def _parts_of(name: str) -> str:
    return _HUMP.sub(" ", name)


def parse_query(text: str) -> Query:
    text = plain_width(text)
    phrases = [_WORD.findall("".join(found)) for found in _QUOTED.findall(text)]
    required = [Term(tuple(words)) for words in phrases if words]
    optional = terms_in(_QUOTED.sub(" ", text), or_stop_words=not required)
    return Query(required, optional)


def terms_in(text: str, *, or_stop_words: bool = True) -> list[Term]:
    """Every term of a text, once. Words such as "the" count only if it has no others."""
    compounds = dict.fromkeys(_COMPOUND.findall(text))
    terms = list(dict.fromkeys(term for compound in compounds for term in _terms_of(compound)))
    telling = [term for term in terms if not _STOP_WORDS.issuperset(term.words)]
    return telling if telling or not or_stop_words else terms


def _terms_of(compound: str) -> list[Term]:
    """A path, a name or a run of Chinese counts as a whole, and so does each of its parts."""
    words = _WORD.findall(compound)
    if is_cjk(compound):
        parts, wholes = [compound[n : n + 2] for n in range(len(compound) - 1)], [words]
    else:
        parts = _HUMP.sub(" ", " ".join(words)).split()
        wholes = [words, parts, *([word] for word in words)]
    groups = (*wholes, *([part] for part in parts))
    return [Term(tuple(word.lower() for word in group)) for group in groups if group]


def is_cjk(word: str) -> bool:
    return CJK_RUN.fullmatch(word) is not None
