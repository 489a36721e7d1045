"""The remote path on one machine: daemon, Temporal, worker process and runner share its cores."""

import contextlib
from time import sleep

import psutil
import pytest

from persona_tasks.contract.limits import GIB
from tests.support import generator
from tests.support.cluster import Cluster
from tests.support.rig import eventually
from tests.support.timing import in_turns

EVENTS, ROUNDS = 50_000, 5
AGENTS, SECONDS = 32, 15
# One event of 1 KB a second: more than an agent that waits for its model and its tools.
STEADY = "import time\nfor line in open('events'): print(line, end='', flush=True); time.sleep(1)"
FLOOD = "import os; os.execvp('cat', ['cat', 'events'])"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("remote"))) as made:
        made.rig.call("tasks.configureLimits", maxArchiveBytes=8 * GIB, maxTaskBytes=GIB)
        lines = generator.kilobyte_lines(EVENTS)
        (made.rig.workspace / "events").write_bytes(b"\n".join([*lines, b""]))
        made.temporal.start()
        made.machine("only", max_running=AGENTS)
        yield made


def test_the_remote_path_against_the_local_one(benchmark, figure, cluster):
    def capture(worker, events):
        done = cluster.rig.run(FLOOD if events else "pass", worker)["capture"]
        assert (done["complete"], done["afterSeq"]) == (True, events)

    rivals = {
        (worker, events): lambda _, worker=worker, events=events: capture(worker, events)
        for worker in ("jsonl", "far-jsonl")
        for events in (EVENTS, 0)
    }
    seconds = benchmark.pedantic(in_turns, (ROUNDS, rivals), rounds=1)
    local, remote = (seconds[name, EVENTS] - seconds[name, 0] for name in ("jsonl", "far-jsonl"))
    figure("remote path, thousand events a second", EVENTS / remote / 1000)
    figure("remote path, rate / local", local / remote, at_least=0.5)
    figure(
        "empty remote task, seconds more than local", seconds["far-jsonl", 0] - seconds["jsonl", 0]
    )


def test_what_a_running_agent_costs_the_daemon(benchmark, figure, cluster):
    rig = cluster.rig
    daemon = psutil.Process(rig.daemon_pid)

    def load():
        before = sum(daemon.cpu_times()[:2])
        sleep(SECONDS)
        return (sum(daemon.cpu_times()[:2]) - before) / SECONDS

    for card in rig.call("tasks.list")["items"]:  # or their indexing would be counted
        rig.forget(card["taskId"])
    task_ids = [rig.start(STEADY, "far-jsonl") for _ in range(AGENTS)]
    eventually(lambda: all(rig.card(each)["capture"]["afterSeq"] for each in task_ids), 120)
    busy = benchmark.pedantic(load, rounds=1)
    assert min(rig.card(each)["capture"]["afterSeq"] for each in task_ids) >= SECONDS - 2
    figure("daemon's share of a core for one steady remote agent, %", 100 * busy / AGENTS)
