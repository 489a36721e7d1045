"""The long run behind `scripts/verify scale`. Peak memory is Linux's `VmHWM`."""

import contextlib
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from persona_tasks.contract.limits import Limits
from tests.support import generator
from tests.support.filling import fill
from tests.support.rig import Rig, eventually

MODEL = "scripted"  # the workers are shell scripts

_TASKS = Limits().max_tasks
_WORKERS = 32
_EVENTS = 500
_MAX_MEMORY_RATIO = 2

# No worker prints before all are running, so they can only finish by running at once.
_PROMPT = """\
touch arrived-{number}
until [ -e go ]; do sleep 0.2; done
cat events-{number}
echo '{{"type": "result", "result": "Report {number}"}}'
"""


def versions():
    return {"mcp": version("mcp")}


def run(seed):
    """Returns the counts and the failures."""
    counts, failures = {}, []
    for name, tasks in (("small", _TASKS), ("large", 10 * _TASKS)):
        with (
            tempfile.TemporaryDirectory(prefix="scale-") as folder,
            contextlib.closing(Rig(Path(folder))) as rig,
        ):
            worker = {"driver": "command", "command": ["sh"], "output": "jsonl"}
            rig.configure({"lines": worker}, max_running=_WORKERS)
            print(f"Filling an archive with {tasks:,} tasks", file=sys.stderr)
            fill(rig.home, tasks, seed)
            pid = rig.daemon_pid
            print(f"Running {_WORKERS} workers, then verifying", file=sys.stderr)
            at_once, problems = _delegate(rig, seed)
            verified, documents, findings = _verify(rig)
            if verified != tasks + _WORKERS:
                problems.append(f"{verified:,} tasks were verified")
            if rig.daemon_pid != pid:
                problems.append("the daemon was replaced")
            failures += [f"With {tasks:,} tasks, {each}" for each in problems + findings]
            counts |= {
                f"{name}WorkersAtOnce": at_once,
                f"{name}VerifiedTasks": verified,
                f"{name}VerifiedDocuments": documents,
                f"{name}PeakKiB": _peak_kib(rig.daemon_pid),
            }
    ratio = counts["largePeakKiB"] / counts["smallPeakKiB"]
    if ratio > _MAX_MEMORY_RATIO:
        failures.append(f"Ten times the tasks took {ratio:.2f} times the memory")
    return counts | {"peakRatio": round(ratio, 2)}, failures


def _delegate(rig, seed):
    """Returns how many tasks ran at once, and what went wrong."""
    lines = generator.lines(_WORKERS * _EVENTS, seed)
    outputs = [lines[number::_WORKERS] for number in range(_WORKERS)]
    task_ids, problems = [], []
    with rig.persona() as persona:
        for number, output in enumerate(outputs):
            (rig.workspace / f"events-{number}").write_bytes(b"\n".join([*output, b""]))
            card = persona("create", prompt=_PROMPT.format(number=number), worker="lines")
            task_ids.append(card["taskId"])
        eventually(lambda: len(list(rig.workspace.glob("arrived-*"))) == _WORKERS, 120)
        at_once = sum(persona("status", taskId=each)["status"] == "running" for each in task_ids)
        if at_once != _WORKERS:
            problems.append(f"{at_once} tasks were running at once")
        (rig.workspace / "go").touch()
        for number, task_id in enumerate(task_ids):
            card = persona.wait(task_id)
            if card["status"] != "completed" or not card["capture"]["complete"]:
                problems.append(f"{task_id} is {card['status']}, with {card['capture']}")
            elif persona.read_all(task_id, card["resultDocumentId"]) != f"Report {number}":
                problems.append(f"{task_id} has the wrong report")
            elif rig.lines(card)[:-1] != outputs[number]:
                problems.append(f"{task_id} has other events than its worker printed")
    return at_once, problems


def _verify(rig):
    """Returns the numbers of tasks and documents that the daemon checked, and its findings."""
    pages = [rig.call("archive.verify")]
    while cursor := pages[-1]["nextCursor"]:
        pages.append(rig.call("archive.verify", cursor=cursor))
    return (
        sum(page["tasks"] for page in pages),
        sum(page["documents"] for page in pages),
        [f"verify found {finding}" for page in pages for finding in page["findings"]],
    )


def _peak_kib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
