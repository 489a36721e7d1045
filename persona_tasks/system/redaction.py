"""Puts `[redacted:NAME]` in the place of each secret, however JSON has escaped it."""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

Secrets = dict[str, str]  # each secret, and what stands in its place

SHORTEST_SECRET = 8

_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|(?<![A-Z])PAT)S?(?![A-Z])", re.I)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_ESCAPED_LETTER = re.compile(rb"\\u00[3-7]")
_BACKSLASHES = rb"\\{1,8}"  # each level of JSON within JSON doubles them
_MOST_BYTES_PER_CHAR = 26


def secrets_in(variables: Mapping[str, str]) -> Secrets:
    found = {}
    for name, value in variables.items():
        marker = f"[redacted:{name}]"
        for written in _URL_PASSWORD.findall(value):
            for password in (written, unquote(written)):
                if len(password) >= SHORTEST_SECRET:
                    found[password] = marker
                else:  # by itself, so short a word would be found everywhere
                    found[f":{password}@"] = f":{marker}@"
        if _SECRET_NAME.search(name):
            # Each line of a secret can become an event of its own.
            lines = [line.strip() for line in value.splitlines() if not line.startswith("-----")]
            found |= {each: marker for each in (value, *lines) if len(each) >= SHORTEST_SECRET}
    return found


class Redactor:
    """`count` is how many secrets it has replaced."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.count = 0
        # The longest goes first, since one secret may hold another.
        self._anchors = [(each, _anchor(each)) for each in sorted(secrets, key=len, reverse=True)]

    def redact(self, data: bytes) -> bytes:
        has_escapes = self._anchors and has_escaped_letter(data)
        for secret, anchor in self._anchors:
            if has_escapes or anchor in data:
                data, count = _spellings(secret).subn(self.secrets[secret].encode(), data)
                self.count += count
        return data

    def text(self, text: str) -> str:
        return self.redact(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def within(self, value: Any) -> Any:
        """A JSON value, with all its strings redacted."""
        if not self.secrets:
            return value
        if isinstance(value, dict):
            return {self.within(name): self.within(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        return self.text(value) if isinstance(value, str) else value

    def stream(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """A file's pieces, also where a secret lies across two."""
        if not self.secrets:
            yield from pieces
            return
        overlap, rest = _MOST_BYTES_PER_CHAR * max(map(len, self.secrets)), b""
        for piece in pieces:
            data = self.redact(rest + piece)
            rest = data[-overlap:]
            yield data[:-overlap]
        yield rest


def has_escaped_letter(data: bytes) -> bool:
    """No usual encoder writes one, and it would hide a secret from a quick look."""
    return _ESCAPED_LETTER.search(data) is not None


def _anchor(secret: str) -> bytes:
    """A part that JSON leaves as it is. Looking for it is far quicker than the pattern."""
    return str(max(re.findall(r"[\w-]*", secret, re.ASCII), key=len)).encode()


@functools.lru_cache(1024)
def _spellings(secret: str) -> re.Pattern[bytes]:
    return re.compile(b"".join(map(_spellings_of_char, secret)))


def _spellings_of_char(char: str) -> bytes:
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    ways = [b"".join(_BACKSLASHES + f"u(?i:{unit})".encode() for unit in units)]
    if len(short := json.dumps(char)[1:-1].replace("/", r"\/")) == 2:
        ways.append(_BACKSLASHES + re.escape(short[1].encode()))
    return b"(?:%b)" % b"|".join([*ways, re.escape(char.encode(errors="surrogatepass"))])
