"""Capture through a real daemon, runner and worker."""

from statistics import median
from time import perf_counter

import pytest

from persona_tasks.contract.limits import GIB
from tests.benchmarks.stores import Floor
from tests.support import generator
from tests.support.rig import eventually
from tests.support.timing import in_turns, timed

EVENTS = 50_000
PAGE = 100
ROUNDS = 5
FLOODS, FLOOD_TASKS, FLOOD_COPIES = 3, 4, 4


@pytest.fixture(scope="module")
def lines():
    return generator.kilobyte_lines(EVENTS)


@pytest.fixture
def rig(rig, lines):
    worker = {"driver": "command", "command": ["sh"], "output": "jsonl"}
    rig.configure({"lines": worker}, max_running=FLOOD_TASKS + 1)
    rig.call("tasks.configureLimits", maxArchiveBytes=8 * GIB, maxTaskBytes=GIB)
    (rig.workspace / "events").write_bytes(b"\n".join([*lines, b""]))
    return rig


def test_the_whole_path_against_the_floor(benchmark, figure, rig, lines, tmp_path):
    """A complete capture includes the transcript and the sealed pack."""

    def capture(prompt, events):
        done = rig.run(prompt, "lines")["capture"]
        assert (done["complete"], done["afterSeq"]) == (True, events)

    pages = [lines[start : start + PAGE] for start in range(0, EVENTS, PAGE)]
    with Floor(tmp_path / "floor", 1) as floor:
        rivals = {
            "full": lambda _: capture("cat events", EVENTS),
            "empty": lambda _: capture("true", 0),
            "floor": lambda _: floor.write([pages]),
        }
        seconds = benchmark.pedantic(in_turns, (ROUNDS, rivals), rounds=1)
    ours = seconds["full"] - seconds["empty"]
    figure("whole path, thousand events a second", EVENTS / ours / 1000)
    figure("whole path, rate / floor", seconds["floor"] / ours, at_least=0.2)


def test_status_while_other_tasks_flood(benchmark, figure, rig):
    """The asked task is running, so that each status also has its supervisor look at it."""
    asked, idle, flooded = rig.start("echo ready; sleep 600"), [], []
    rig.wait_for_event(asked, "ready")

    def ask(times):
        until = perf_counter() + 1
        while perf_counter() < until:
            times.append(timed(rig.tool, action="status", taskId=asked))

    def captured(task_ids):
        return [rig.card(task_id)["capture"]["afterSeq"] for task_id in task_ids]

    def flood():
        ask(idle)
        prompt = f"cat{' events' * FLOOD_COPIES}; sleep 600"
        task_ids = [rig.start(prompt, "lines") for _ in range(FLOOD_TASKS)]
        eventually(lambda: all(captured(task_ids)))
        before = captured(task_ids)
        ask(flooded)
        for first, last in zip(before, captured(task_ids), strict=True):
            assert first < last < FLOOD_COPIES * EVENTS, "the flood must outlast the asking"
        rig.forget(*task_ids)

    benchmark.pedantic(flood, rounds=FLOODS)
    figure("status when idle, ms", 1000 * median(idle))
    figure("status under a flood / idle", median(flooded) / median(idle), at_most=5)
