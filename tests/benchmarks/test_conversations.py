"""Recall of search on LoCoMo (Maharana et al., Snap Research, CC BY-NC 4.0).

Set BENCHMARK_CONVERSATIONS to its `locomo10.json`. Each of its sittings is imported as a session,
and each conversation is a project. A turn begins with its speaker's name, as in the paper.
"""

import json
import os
import re
from pathlib import Path
from statistics import mean

import pytest

from tests.support.history import START, Pi, imported, run_import

VARIABLE = "BENCHMARK_CONVERSATIONS"
UNANSWERABLE = 5


@pytest.mark.skipif(VARIABLE not in os.environ, reason=f"{VARIABLE} is not set")
def test_recall_of_the_turns_that_answer_a_question(benchmark, figure, rig, tmp_path):
    conversations, turns = json.loads(Path(os.environ[VARIABLE]).read_text()), {}
    for number, each in enumerate(conversations):
        for name, said in each["conversation"].items():
            if re.fullmatch(r"session_\d+", name):
                session = Pi(
                    f"{number}-{name}", tmp_path / str(number), at=START + 10**7 * len(turns)
                )
                session.talk(*(f"{turn['speaker']}: {turn['text']}" for turn in said))
                session.write(tmp_path / f"logs/{session.id}.jsonl")
                turns |= {(session.id, seq): turn["dia_id"] for seq, turn in enumerate(said, 2)}
    run_import(rig, tmp_path / "logs")

    def recalls():
        for number, each in enumerate(conversations):
            project = str(tmp_path / str(number))
            names = {card["taskId"]: name for name, card in imported(rig, project=project).items()}
            for asked in each["qa"]:
                wanted = set(re.findall(r"D\d+:\d+", " ".join(asked["evidence"])))
                if wanted and asked["category"] != UNANSWERABLE:
                    hits = rig.search(asked["question"], project=project, limit=10)
                    found = {turns.get((names[hit["taskId"]], hit.get("seq"))) for hit in hits}
                    yield len(found & wanted) / len(wanted)

    found = benchmark.pedantic(lambda: list(recalls()), rounds=1)
    figure(f"recall@10 of {len(found):,} questions", mean(found), at_least=0.7)
