import contextlib
from functools import partial
from statistics import median

import pytest

from persona_tasks.contract.limits import GIB
from tests.benchmarks.stores import PEERS, AgentsSession, Floor, LangGraphSaver, Ours
from tests.support import generator
from tests.support.archives import append, new_task
from tests.support.timing import in_turns, timed

ROUNDS = 15
APPENDS = 20_000
WINDOW = 1000

# Tasks, each one's commits in a round, events in a commit, and the target share of the floor.
LOADS = {
    "1 event per commit": (1, 200, 1, 1.0),
    "pages of 100": (1, 20, 100, 0.4),
    "32 tasks at once": (32, 20, 1, 0.5),
}
APART = {
    "SQLiteSession, a database per task": partial(AgentsSession, apart=True),
    "SqliteSaver, a database per task": partial(LangGraphSaver, apart=True),
}


def groups(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


@pytest.mark.parametrize("load", LOADS)
def test_durable_appends_against_the_floor_and_the_peers(benchmark, figure, tmp_path, load):
    tasks, commits, events, target = LOADS[load]
    lines = generator.lines(ROUNDS * tasks * commits * events)
    work = groups(groups(groups(lines, events), commits), tasks)
    kinds = {"ours": Ours, "floor": Floor} | PEERS | (APART if tasks > 1 else {})
    with contextlib.ExitStack() as stack:
        stores = {
            name: stack.enter_context(kind(tmp_path / name, tasks)) for name, kind in kinds.items()
        }
        rivals = {name: lambda n, s=store: s.write(work[n]) for name, store in stores.items()}
        seconds = benchmark.pedantic(in_turns, (ROUNDS, rivals), rounds=1)
        assert {store.count() for store in stores.values()} == {len(lines)}

    label, ours, floor = f"appends, {load}", seconds.pop("ours"), seconds.pop("floor")
    figure(f"{label}, thousand events a second", len(lines) / ROUNDS / ours / 1000)
    figure(f"{label}, rate / floor", floor / ours, at_least=target)
    figure(f"{label}, rate / best peer", min(map(seconds.get, PEERS)) / ours)
    for name, theirs in seconds.items():
        figure(f"{label}, rate / {name}", theirs / ours)


def test_appends_do_not_slow_down_as_a_task_grows(benchmark, figure, archive):
    """A long task's last appends take turns with a new task's first, so disk drift cancels out."""
    archive.configure_limits(max_task_bytes=GIB)
    lines = generator.lines(APPENDS)
    long, fresh, first, last = new_task(archive), new_task(archive), [], []

    def run():
        for line in lines[:-WINDOW]:
            append(long, line)
        for line in lines[-WINDOW:]:
            first.append(timed(append, fresh, line))
            last.append(timed(append, long, line))

    benchmark.pedantic(run, rounds=1)
    figure("last 1,000 of 20,000 appends / first 1,000", median(last) / median(first), at_most=1.25)
