"""grep gets its easiest job: a warm cache, the C locale, and only the query's rarest word."""

import contextlib
import os
import random
import subprocess
from itertools import accumulate
from statistics import median
from time import perf_counter

from persona_tasks.archive.catalogue import rows
from persona_tasks.contract.limits import GIB, MIB
from persona_tasks.contract.terms import CaptureState, Status
from persona_tasks.system.disk import tree_bytes
from tests.support import archives

FILES, FILE_BYTES = 256, 4 * MIB
# Each query, as the ranks of its words by frequency. Every fourth is in Chinese.
QUERIES = [
    *([rank] for rank in (3, 30, 300, 3000, 20_000, 60_000)),
    *([5, 50], [20, 2000], [200, 900], [40, 9000], [1500, 40_000], [7000, 8000]),
    *([2, 60, 700], [10, 400, 12_000], [100, 110, 120], [8, 5000, 30_000]),
    *([1, 4, 90, 2500, 15_000], [6, 25, 250, 600, 4000], [9, 12, 70, 350, 800, 50_000], [11, 13]),
]


class Corpus:
    """Lines of words by Zipf's law, 15% of them Chinese, with an id that is new in every tenth."""

    def __init__(self):
        self.chance = chance = random.Random(1)
        syllables = [first + second for first in "bcdfghlmnprstvw" for second in "aeiou"]
        han = [chr(0x4E00 + number) for number in range(3000)]
        self.english = [
            "".join(chance.choices(syllables, k=chance.randint(2, 4))) for _ in range(10**5)
        ]
        self.chinese = ["".join(chance.choices(han, k=chance.randint(2, 3))) for _ in range(10**5)]
        weights = list(accumulate(1 / rank for rank in range(1, 10**5 + 1)))
        self.lines = [
            gap.join(chance.choices(words, cum_weights=weights, k=12))
            for words, gap, count in ((self.english, " ", 850_000), (self.chinese, "", 150_000))
            for _ in range(count)
        ]

    def file(self):
        lines = self.chance.choices(self.lines, k=FILE_BYTES // 80)
        lines[::10] = [f"{line} {self.chance.getrandbits(40):x}" for line in lines[::10]]
        return "\n".join(lines).encode()[:FILE_BYTES].decode(errors="ignore").encode()


def fill(rig, corpus):
    with contextlib.closing(archives.open_archive(rig.home.path)) as archive:
        archive.configure_limits(max_archive_bytes=2 * GIB)
        for number in range(FILES):
            task, content = archives.new_task(archive), corpus.file()
            (rig.workspace / f"{number}.txt").write_bytes(content)
            archives.snapshot(task, content)
            task.seal()
            task.record()
            ended = {"status": Status.COMPLETED, "capture": CaptureState.COMPLETE}
            archive.catalogue.write(rows.update, task.task_id, **ended)


def test_search_of_a_gibibyte_against_grep(benchmark, figure, rig):
    corpus, ours, theirs = Corpus(), [], []
    fill(rig, corpus)
    start = perf_counter()
    rig.search("a")
    figure("indexing, MiB/s", GIB / MIB / (perf_counter() - start))
    figure("index, bytes per byte of text", tree_bytes(rig.home.search) / GIB, at_most=0.6)

    def run():
        for number, ranks in enumerate(QUERIES):
            words = [(corpus.chinese if number % 4 == 3 else corpus.english)[n] for n in ranks]
            grep = ["grep", "-r", "-c", "-F", words[-1], rig.workspace]
            start = perf_counter()
            assert rig.search(" ".join(words))
            middle = perf_counter()
            subprocess.run(grep, capture_output=True, env={"PATH": os.defpath, "LC_ALL": "C"})
            ours.append(middle - start)
            theirs.append(perf_counter() - middle)

    benchmark.pedantic(run, rounds=1)
    figure("search of 1 GiB, median in ms", 1000 * median(ours))
    figure("search of 1 GiB, slowest in ms", 1000 * max(ours))
    figure("search of 1 GiB, times faster than grep -r", median(theirs) / median(ours), at_least=10)
