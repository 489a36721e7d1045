"""Seeded agent output for benchmarks, shaped like real transcripts.

The shape was measured on 3,759 lines of Claude Code, Codex, DSH and pi logs: a median of 750
bytes, a mean of 2,200, and 28% of the bytes left after compression. They had almost no Chinese,
so that is added. Set BENCHMARK_TRANSCRIPTS to a folder to use the lines of its JSONL files instead.
"""

import base64
import json
import os
import random
import uuid
from bisect import bisect_right
from itertools import accumulate, cycle, islice
from pathlib import Path

FOLDER_VARIABLE = "BENCHMARK_TRANSCRIPTS"

# The share of lines that have at most so many bytes.
_SIZES = {
    0: 39,
    0.1: 110,
    0.25: 280,
    0.5: 746,
    0.75: 1302,
    0.9: 2759,
    0.97: 11_252,
    0.99: 31_657,
    0.998: 59_126,
    1: 100_000,
}
_KINDS = {"tool_use": 36, "tool_result": 25, "text": 16}  # shorter lines are bookkeeping
_BOOKKEEPING_BYTES = 260
_IMAGE_EVERY, _IMAGE_BYTES = 1000, (40_000, 1_000_000)
_CHINESE_SHARE = 0.15
_PHRASES = 20_000


def lines(count, seed=1):
    """Event lines of every size, without their line feeds."""
    if real := _real_lines():
        return list(islice(cycle(real), count))
    writer = _Writer(seed)
    return [
        writer.image() if number % _IMAGE_EVERY == _IMAGE_EVERY // 2 else writer.line(writer.size())
        for number in range(count)
    ]


def kilobyte_lines(count, seed=1):
    """Event lines of about 1 KB each."""
    if real := _real_lines():
        return list(islice(cycle(line for line in real if 700 <= len(line) <= 1400), count))
    writer = _Writer(seed)
    return [writer.line(1000) for _ in range(count)]


def text(size, seed=1):
    """Exactly `size` bytes of UTF-8. It repeats only further apart than any compressor looks."""
    part = b"\n".join(lines(4000, seed)) + b"\n"
    whole = (part * (size // len(part) + 1))[:size]
    return whole.decode(errors="ignore").encode().ljust(size)


def _real_lines():
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return None
    paths = sorted(Path(folder).rglob("*.jsonl"))
    found = [line for path in paths for line in path.read_bytes().split(b"\n") if line]
    assert found, f"{FOLDER_VARIABLE} names a folder without JSONL lines"
    return found


class _Writer:
    def __init__(self, seed):
        self._chance = chance = random.Random(seed)
        self._session, self._time = self._id(), 1_700_000_000_000
        syllables = [first + second for first in "bcdfghlmnprstvw" for second in "aeiou"]
        words = ["".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(4000)]
        han = [chr(code) for code in chance.sample(range(0x4E00, 0x9FA5), 2500)]
        han_words = ["".join(chance.choices(han, k=chance.randint(1, 3))) for _ in range(4000)]
        self._prose = self._phrases(words, ["{} {} {} {} {} ", "{} {}, {} {} {}. "])
        self._chinese = self._phrases(han_words, ["{}{}{}{}{}，", "{}{}{}{}{}。"])
        self._code = self._phrases(
            words,
            [
                "        {}_{} = self.{}({}, {})\n",
                '    if {}.{} is None:\n        raise ValueError("{} {} {}")\n',
                "/home/user/project/src/{}/{}_{}.py: {} {}\n",
                "\x1b[32mPASSED\x1b[0m tests/{}/test_{}.py::test_{}_{}_{}\n",
                '      <script type="{}" src="{}/{}.js">{}({})</script>\n',
            ],
        )
        self._weights = _zipf(_PHRASES)

    def size(self):
        shares, share = list(_SIZES), self._chance.random()
        position = bisect_right(shares, share)
        low, high = shares[position - 1 : position + 1]
        return int(_SIZES[low] * (_SIZES[high] / _SIZES[low]) ** ((share - low) / (high - low)))

    def line(self, size):
        chance = self._chance
        self._time += chance.randrange(5000)
        if size < _BOOKKEEPING_BYTES:
            note = self._text(self._prose, size - 50)
            return _encode({"type": "progress", "at": self._time, "note": note})
        (kind,) = chance.choices(list(_KINDS), _KINDS.values())
        usual = self._prose if kind == "text" else self._code
        body = self._text(self._chinese if chance.random() < _CHINESE_SHARE else usual, size - 250)
        call = f"call_{chance.getrandbits(48):x}"
        if kind == "tool_result":
            return self._message("user", {"type": kind, "tool_use_id": call, "content": body})
        if kind == "tool_use":
            block = {"type": kind, "id": call, "name": "Bash", "input": {"command": body}}
            return self._message("assistant", block)
        return self._message("assistant", {"type": kind, "text": body})

    def image(self):
        low, high = _IMAGE_BYTES
        size = int(low * (high / low) ** self._chance.random())
        data = base64.b64encode(self._chance.randbytes(size * 3 // 4)).decode()
        return self._message("user", {"type": "image", "source": {"type": "base64", "data": data}})

    def _message(self, role, block):
        head = {"type": role, "sessionId": self._session, "uuid": self._id(), "at": self._time}
        return _encode(head | {"message": {"role": role, "content": [block]}})

    def _id(self):
        return str(uuid.UUID(int=self._chance.getrandbits(128)))

    def _phrases(self, words, patterns):
        """Each with the bytes that it takes in JSON."""
        chance, weights = self._chance, _zipf(len(words))
        phrases = (
            chance.choice(patterns).format(*chance.choices(words, cum_weights=weights, k=5))
            for _ in range(_PHRASES)
        )
        return [(phrase, len(_encode(phrase)) - 2) for phrase in phrases]

    def _text(self, phrases, size):
        parts = []
        while size > 0:
            position = bisect_right(self._weights, self._chance.random() * self._weights[-1])
            phrase, cost = phrases[position]
            parts.append(phrase)
            size -= cost
        return "".join(parts)


def _zipf(count):
    return list(accumulate(1 / rank for rank in range(1, count + 1)))


def _encode(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
