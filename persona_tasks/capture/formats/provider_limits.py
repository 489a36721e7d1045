"""Tells whether an agent's error means that its provider's rate or usage limit was reached."""

import re
from datetime import UTC, datetime
from typing import Any

from persona_tasks.capture.formats.steps import arguments_of
from persona_tasks.contract import ids
from persona_tasks.contract.records import ProviderLimit
from persona_tasks.contract.terms import LimitKind

_QUOTA_EXCEEDED, _TOO_MANY_REQUESTS = -32003, 429
_USAGE = re.compile(
    r"usage.?limit(s\b|_?reached|_?exceeded|\b)(?![./]\w)|credit balance is too low"
    r"|(daily|exceeded your|exhausted your|insufficient).{0,12}quota",
    re.I,
)
# Not as a part of a file's name.
_RATE = re.compile(
    r"(?<![/\w])rate.?limit(s|ed|_?error|_?exceeded)?\b(?![./]\w)"
    r"|too many requests|\(429\)|status:? 429",
    re.I,
)
_REGAINED = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
_LONGEST_WAIT_MS = 35 * 86_400_000


def limit_in(error: dict[str, Any]) -> ProviderLimit | None:
    """`error` is JSON-RPC's, or has the same names."""
    code, data = error.get("code"), error.get("data")
    words = f"{error.get('message')} {arguments_of(data)}"
    if code == _QUOTA_EXCEEDED or _USAGE.search(words):
        said = _REGAINED.search(words)
        reset = time_ahead("T".join(said.groups())) if said else _reset_in(data)
        return ProviderLimit(LimitKind.USAGE, reset)
    if code == _TOO_MANY_REQUESTS or _RATE.search(words):
        return ProviderLimit(LimitKind.RATE, _reset_in(data))
    return None


def time_ahead(given: object) -> int | None:
    """A time in ISO 8601, or in seconds or milliseconds, if it is one that could be waited for."""
    if isinstance(given, str):
        try:
            moment = datetime.fromisoformat(given)
        except ValueError:
            return None
        given = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not isinstance(given, int | float):
        return None
    now = ids.now()
    return next((int(at) for at in (given, given * 1000) if 0 < at - now < _LONGEST_WAIT_MS), None)


def _reset_in(data: object) -> int | None:
    match data:
        case {"resetsAt": given} | {"rateLimit": {"resetsAt": given}}:
            return time_ahead(given)
    return None
