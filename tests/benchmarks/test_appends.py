import json
import os
import random
from statistics import median
from time import perf_counter

from persona_tasks.contract.records import Event
from persona_tasks.contract.terms import Channel
from tests.support.archives import new_task

APPENDS = 20_000
WINDOW = 1000


def make_lines(count):
    """ACP message frames of 200 to 2,000 bytes, in English and Chinese."""
    chance = random.Random(1)
    words = ["parser", "the", "config", "failed", "because", "项目", "评审", "src/main.py", "42"]
    for _ in range(count):
        text = " ".join(chance.choices(words, k=int(10 * 25 ** chance.random())))
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        frame = {"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}}
        yield json.dumps(frame, ensure_ascii=False).encode()


def timed(function, *arguments):
    start = perf_counter()
    function(*arguments)
    return perf_counter() - start


def appender(archive):
    task = new_task(archive)
    return lambda line: task.append_events([Event(Channel.STDOUT, 1, line, 1)])


def test_one_durable_append_against_jsonl_with_fsync(benchmark, figure, archive, tmp_path):
    append, ours, floor = appender(archive), [], []

    def run():
        with open(tmp_path / "floor.jsonl", "ab", buffering=0) as file:

            def append_line(line):
                file.write(line + b"\n")
                os.fsync(file.fileno())

            lines = list(make_lines(5000))
            for start in range(0, len(lines), 100):  # in turns, so that both meet the same disk
                ours.extend(timed(append, line) for line in lines[start : start + 100])
                floor.extend(timed(append_line, line) for line in lines[start : start + 100])

    benchmark.pedantic(run, rounds=1)
    figure("durable appends, rate / JSONL with fsync", sum(floor) / sum(ours), at_least=0.5)


def test_appends_do_not_slow_down_as_a_task_grows(benchmark, figure, archive):
    """A long task's last appends take turns with a new task's first, so disk drift cancels out."""
    lines = list(make_lines(APPENDS))
    long, fresh, first, last = appender(archive), appender(archive), [], []

    def run():
        for line in lines[:-WINDOW]:
            long(line)
        for line in lines[-WINDOW:]:
            first.append(timed(fresh, line))
            last.append(timed(long, line))

    benchmark.pedantic(run, rounds=1)
    figure("last 1,000 of 20,000 appends / first 1,000", median(last) / median(first), at_most=1.25)
