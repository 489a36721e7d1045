"""What the sandbox and redaction cost. DSH is real, and its model is scripted."""

import json

from persona_tasks.contract.limits import GIB
from tests.support import generator
from tests.support.model import script, shell
from tests.support.rig import WORKERS, Rig, dsh_worker, need_dsh
from tests.support.timing import in_turns
from tests.support.user import repository

EVENTS = 30_000
ROUNDS = 25
KEYS = {f"{name}_API_KEY": f"sk-{name.lower()}{'0123456789abcdef' * 2}" for name in "ABC"}


def test_a_dsh_task_with_and_without_the_sandbox(benchmark, figure, rig, model):
    """Neither has DSH's own sandbox, so ours is the only difference."""
    need_dsh()
    confined = dsh_worker(model, rig.folder)
    env = confined["env"] | {"DSH_PERMISSION_MODE": "danger-full-access"}
    rig.configure({"confined": confined, "free": confined | {"sandbox": False, "env": env}})
    repository(rig.workspace, {f"src/{n // 20}/{n}.py": "" for n in range(2000)})
    prompt = script(shell("git status"), {"text": "Done."})

    def run(worker):
        assert rig.run(prompt, worker)["sandboxed"] is (worker == "confined")

    rivals = {name: lambda _, name=name: run(name) for name in ("confined", "free")}
    seconds = benchmark.pedantic(in_turns, (ROUNDS, rivals), rounds=1)
    figure("a DSH task, seconds", seconds["confined"])
    figure(
        "a DSH task, in the sandbox / without", seconds["confined"] / seconds["free"], at_most=1.05
    )


def test_the_whole_path_with_and_without_keys(benchmark, figure, rig, request):
    """With no key to look for, nothing is redacted."""
    keyed = Rig(rig.folder, rig.folder / "keyed")
    request.addfinalizer(keyed.close)
    keyed.home.keys.write_text("".join(f"{name}={key}\n" for name, key in KEYS.items()))
    lines = [*generator.kilobyte_lines(EVENTS), json.dumps(KEYS).encode(), b""]
    (rig.workspace / "events").write_bytes(b"\n".join(lines))
    for each in (rig, keyed):
        each.configure({"lines": WORKERS["sh"] | {"output": "jsonl"}})
        each.call("tasks.configureLimits", maxArchiveBytes=8 * GIB, maxTaskBytes=GIB)

    def capture(daemon, redactions):
        card = daemon.run("cat events", "lines")
        assert (card["capture"]["afterSeq"], card["redactions"]) == (EVENTS + 1, redactions)

    rivals = {"keys": lambda _: capture(keyed, len(KEYS)), "none": lambda _: capture(rig, 0)}
    seconds = benchmark.pedantic(in_turns, (ROUNDS, rivals), rounds=1)
    figure("whole path, three keys / none", seconds["keys"] / seconds["none"], at_most=1.05)
