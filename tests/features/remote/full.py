"""The long run behind `scripts/verify cluster`."""

import contextlib
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from tests.agents.suite import run_tests
from tests.support.cluster import Cluster, temporal_program
from tests.support.rig import eventually
from tests.support.scan import files_holding

MODEL = "scripted"  # the workers are shell scripts

TASKS, LINES, LOST_SECONDS = 200, 300, 5
ENDED = ("completed", "failed", "cancelled", "revoked")
PROMPT = """\
echo {number} >> starts
seq -f '{canary}-{number}-%g' {lines}
sleep {seconds}
echo {canary}-{number}-end
"""


def versions():
    server = subprocess.check_output([temporal_program(), "--version"], text=True)
    return {"temporalio": version("temporalio"), "temporal": server.strip()}


def run(seed):
    with (
        tempfile.TemporaryDirectory(prefix="cluster-") as folder,
        contextlib.closing(Cluster(Path(folder), LOST_SECONDS)) as cluster,
    ):
        counts, failures = Ordeal(cluster, random.Random(seed)).run()
    passed, failed = run_tests("tests/features/remote")
    return counts | passed, failures + failed


class Ordeal:
    def __init__(self, cluster, chance):
        self.cluster, self.rig, self.chance = cluster, cluster.rig, chance
        self.canary = f"canary{chance.getrandbits(64):x}"
        self.task_ids, self.forgotten, self.seen_lost, self.failures = [], [], set(), []

    def run(self):
        cluster, rig = self.cluster, self.rig
        cluster.temporal.start()
        first, second, third = (
            cluster.machine(name, by_cable=name == "second")
            for name in ("first", "second", "third")
        )
        for number in range(TASKS):
            seconds = round(self.chance.uniform(1, 4), 1)
            prompt = PROMPT.format(number=number, canary=self.canary, lines=LINES, seconds=seconds)
            self.task_ids.append(rig.start(prompt, "far-sh"))
        self.lose_worker_process(first)
        self.after(60)
        rig.kill_daemon()
        time.sleep(2)
        self.after(90)
        cluster.temporal.kill()
        time.sleep(2 * LOST_SECONDS)
        cluster.temporal.start()
        self.cut_link(second)
        self.freeze(third, after=160)
        third.power_off()
        self.until_some_are_lost()
        third.start()
        eventually(self.all_settled, 300)
        return self.audit()

    def cards(self):
        return {card["taskId"]: card for card in self.rig.call("tasks.list", limit=200)["items"]}

    def after(self, count):
        def is_reached():
            time.sleep(0.2)
            return sum(card["status"] in ENDED for card in self.cards().values()) >= count

        eventually(is_reached, 300)

    def freeze(self, machine, after):
        """Suspend its worker process while it runs several tasks. Returns one that has printed."""

        def attempt():
            machine.process.send_signal(signal.SIGSTOP)
            time.sleep(1)  # so that what it has sent takes effect
            running = [card for card in self.cards().values() if card["status"] == "running"]
            held = [card for card in running if card["remote"]["machine"] == machine.name]
            printed = [card["taskId"] for card in held if card["capture"]["afterSeq"]]
            if len(held) > 1 and printed:
                return printed[0]
            machine.process.send_signal(signal.SIGCONT)
            time.sleep(1)
            return None

        self.after(after)
        return eventually(attempt, 120)

    def until_some_are_lost(self):
        def lost():
            time.sleep(0.2)
            return {
                key
                for key, card in self.cards().items()
                if card["status"] == "unknown" and card["captureHalted"]
            } - self.seen_lost

        self.seen_lost |= eventually(lost, 120)

    def forget_while_away(self, task_id):
        self.forgotten.append(task_id)
        if self.rig.forget(task_id)["cleanup"] != [{"taskId": task_id, "code": "MACHINE_PENDING"}]:
            self.failures.append(f"the forget of {task_id} did not wait for its machine")

    def lose_worker_process(self, machine):
        task_id = self.freeze(machine, after=20)
        machine.kill()
        self.forget_while_away(task_id)
        self.until_some_are_lost()
        machine.start()

    def cut_link(self, machine):
        task_id, (cable,) = self.freeze(machine, after=120), self.cluster.cables
        cable.is_cut = True
        machine.process.send_signal(signal.SIGCONT)
        time.sleep(1)
        self.forget_while_away(task_id)
        time.sleep(2 * LOST_SECONDS)
        cable.is_cut = False

    def all_settled(self):
        time.sleep(0.5)
        receipts = self.rig.call("forget.receipts")["items"]
        return all(each["localCleanupComplete"] for each in receipts) and all(
            card["status"] in ENDED or (card["endedAt"] and not card["captureHalted"])
            for card in self.cards().values()
        )

    def audit(self):
        starts = Counter(map(int, (self.rig.workspace / "starts").read_text().split()))
        cards, failures = self.cards(), self.failures
        for number, task_id in enumerate(self.task_ids):
            if problem := self.problem_of(number, cards[task_id], starts[number]):
                failures.append(f"task {number} ({task_id}): {problem}")
        temporal = self.cluster.temporal.folder
        if files_holding(self.canary, temporal):
            failures.append("a prompt's canary is in Temporal's files")
        if not files_holding(self.task_ids[0], temporal):
            failures.append("the scan finds not even a task's id in Temporal's files")
        failures += self.rig.call("archive.verify")["findings"]
        statuses = Counter(card["status"] for card in cards.values())
        machines = Counter(c["remote"]["machine"] for c in cards.values() if "remote" in c)
        return {
            "tasks": len(cards),
            **dict(sorted(statuses.items())),
            **{f"claimed by {name}": count for name, count in sorted(machines.items())},
            "lost, then completed": sum(
                cards[each]["status"] == "completed" for each in self.seen_lost
            ),
            "started twice": sum(count > 1 for count in starts.values()),
        }, failures

    def problem_of(self, number, card, starts):
        stem = f"{self.canary}-{number}-"
        if starts > 1:
            return f"it started {starts} times"
        if card["taskId"] in self.forgotten:
            holding = files_holding(stem, self.cluster.folder)
            return f"it is forgotten, and still in {holding}" if holding else None
        printed = [f"{stem}{n}".encode() for n in (*range(1, LINES + 1), "end")]
        lines = self.rig.lines(card)
        if card["status"] == "completed":
            report = self.rig.content(card, card["resultDocumentId"])
            is_whole = lines == printed == report.splitlines() and card["capture"]["complete"]
            return None if is_whole and starts else "it says completed, and is not whole"
        if card["errorCode"] == "TASK_NOT_STARTED":
            return "it says not started, and did start" if starts else None
        if card["status"] != "unknown" or card["capture"]["complete"]:
            return f"it is {card['status']}, though its script cannot fail"
        return (
            None if lines == printed[: len(lines)] else "its partial events are not what it printed"
        )
