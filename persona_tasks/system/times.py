"""Times as people type them, in epoch milliseconds."""

import re
from datetime import date, datetime, time, timedelta

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError

DAY_MS = 86_400_000

_UNITS = {"s": 1000, "min": 60_000, "h": 3_600_000, "d": DAY_MS, "w": 7 * DAY_MS, "y": 365 * DAY_MS}
_AGE = re.compile(rf"(\d{{1,6}}(?:\.\d{{1,9}})?) *({'|'.join(_UNITS)})", re.I | re.ASCII)


def moment(name: str, given: str | int, *, is_end: bool = False) -> int:
    """An age counts back from now. With `is_end`, a day means the start of the next."""
    text = str(given).strip()
    if age := _AGE.fullmatch(text):
        return ids.now() - int(float(age[1]) * _UNITS[age[2].lower()])
    if re.fullmatch(r"[0-9]{12,15}", text):
        return int(text)
    try:
        if len(text) > len("2026-01-31"):
            return int(datetime.fromisoformat(text).timestamp() * 1000)
        day = date.fromisoformat(text) + timedelta(is_end)
        return int(datetime.combine(day, time()).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise TaskError(
            Code.INVALID,
            f"Write {name} as a day, such as 2026-01-31, or an age, such as 12h, 90d or 6w.",
            name,
        ) from None


def day_of(at: int) -> str:
    """By this machine's clock."""
    return date.fromtimestamp(at / 1000).isoformat()
