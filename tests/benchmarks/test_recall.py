"""Recall as the persona gets it: through a daemon, with citations rechecked and uses counted."""

import contextlib
import random
from itertools import accumulate
from statistics import median

from persona_tasks.contract import ids
from persona_tasks.features.learning import evidence
from persona_tasks.features.learning.contract.requests import Citation
from persona_tasks.features.learning.contract.terms import Author, LessonKind, Load, Scope
from persona_tasks.features.learning.lessons import lessons
from persona_tasks.features.learning.settings import Learning
from persona_tasks.features.learning.store import Actor, LearningStore
from tests.support import archives
from tests.support.rig import Rig, caller
from tests.support.timing import in_turns

WORDS, ALWAYS, SOURCES = 20_000, 10, 50
# Each query, as the ranks of its words by frequency. The last four are as long as a prompt.
QUERIES = [
    *([rank] for rank in (3, 30, 100, 300)),
    *([5, 50], [20, 2000], [200, 900], [40, 9000], [150, 4000], [11, 13]),
    *([2, 60, 700], [10, 400, 12_000], [100, 110, 120], [8, 5000, 3000]),
    *([1, 4, 90, 2500, 15_000], [6, 25, 250, 600, 4000]),
    *([first + n**3 for n in range(24)] for first in (0, 3, 10, 40)),
]


def vocabulary():
    chance = random.Random(1)
    syllables = [first + second for first in "bcdfghlmnprtvw" for second in "aiou"]
    return ["".join(chance.choices(syllables, k=4)) for _ in range(WORDS)]


def fill(rig, count):
    """Lessons of 40 words by Zipf's law. A third are global, and a third another project's."""
    chance, words = random.Random(2), vocabulary()
    weights = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
    with contextlib.closing(archives.open_archive(rig.home.path)) as archive:
        desk = LearningStore(archive, Learning(), Actor(Author.OWNER))
        task_ids = [archives.new_task(archive, "evidence " * 100).task_id for _ in range(SOURCES)]
        cited = evidence.gather(
            desk, [Citation(each, ids.document_id(each, 0)) for each in task_ids]
        )

        def add_all(tx):
            for number in range(count):
                text = chance.choices(words, cum_weights=weights, k=40)
                folder = (None, str(rig.workspace), "/elsewhere")[number % 3]
                fields = {
                    "kind": LessonKind.DIAGNOSIS,
                    "title": " ".join(text[:5]),
                    "statement": " ".join(text[5:]),
                    "scope": Scope.PROJECT if folder else Scope.GLOBAL,
                    "scope_id": folder,
                }
                if number < ALWAYS:
                    fields |= {"load": Load.ALWAYS, "why": "why", "generalize": "how"}
                lessons.accept(tx, lessons.add(tx, fields, [chance.choice(cited)]), "")

        desk.write(add_all)


def test_recall_among_ten_times_the_lessons(benchmark, figure, tmp_path):
    words, times = vocabulary(), []
    with (
        contextlib.closing(Rig(tmp_path / "small")) as small,
        contextlib.closing(Rig(tmp_path / "large")) as large,
    ):
        fill(small, 1000)
        fill(large, 10_000)

        def recall(rig, ranks):
            reply = rig.learn("recall", caller("chat"), query=" ".join(words[n] for n in ranks))
            assert len(reply["lessons"]) > 2 * ALWAYS // 3 + 1

        def run():
            for ranks in QUERIES:
                rivals = {rig: lambda _, r=rig, q=ranks: recall(r, q) for rig in (small, large)}
                times.append(in_turns(9, rivals))

        benchmark.pedantic(run, rounds=1)
    ours = {rig: median(each[rig] for each in times) for rig in (small, large)}
    figure("recall among 10,000 lessons, median in ms", 1000 * ours[large])
    figure("recall among 10,000 lessons, slowest query in ms", 1000 * max(t[large] for t in times))
    figure("recall among 10,000 lessons / among 1,000", ours[large] / ours[small], at_most=3)
