"""The real DSH, Codex and OpenCode at work on one project at once. The model is scripted."""

import os
import tomllib

import pytest

from tests.agents import test_workers
from tests.support import agents
from tests.support.model import script, shell
from tests.support.rig import dsh_worker, eventually, need_dsh, refused
from tests.support.user import IDENTITY, editable_venv, git, repository, write

APP = "FIRST = 0\n\n\n\nSECOND = 0\n\n\n\nMINE = 0\n"


@pytest.mark.long
def test_two_patches_apply_the_third_conflicts_and_the_users_edits_stay(
    rig, model, user_home, monkeypatch
):
    need_dsh()
    write(user_home, {".gitconfig": IDENTITY})
    (gates := rig.folder / "gates").mkdir()
    workers = {"dsh": dsh_worker(model, rig.folder)}
    for preset, command, environment in (
        ("codex", [agents.program("codex-acp")], agents.codex_environment),
        ("opencode", [agents.program("opencode"), "acp"], agents.opencode_environment),
    ):
        agents.use(rig, preset, command, environment(model, user_home))
        workers[preset] = tomllib.loads(rig.home.config.read_text())["workers"]["agent"]
    more = {"permissions": "allow", "writable": [str(gates)]}
    rig.configure({name: worker | more for name, worker in workers.items()})
    project = repository(rig.workspace, {"src/app.py": APP, "notes": "", ".gitignore": ".venv\n"})
    monkeypatch.setenv("PATH", f"{editable_venv(project)}/bin:{os.environ['PATH']}")
    dirty = APP.replace("MINE = 0", "MINE = 1")
    write(project, {"src/app.py": dirty, "notes": "staged\n", "draft": "untracked\n"})
    git(project, "add", "notes")
    status = git(project, "status", "--short")

    def start(worker, name, value, step=shell):
        edit = f"sed -i 's/{name} = 0/{name} = {value}/' src/app.py && git commit -am {name}"
        meet = f"touch {gates}/{worker}; until [ -e {gates}/go ]; do sleep 0.1; done"
        check = f"python -c 'import app; assert (app.{name}, app.MINE) == ({value}, 1)'"
        prompt = script(step(edit), step(meet), {"text": "Done."})
        return rig.start(prompt, worker, isolate=True, check=check)

    task_ids = [
        start("dsh", "FIRST", 1),
        start("codex", "SECOND", 2, test_workers.TestCodex().shell),
        start("opencode", "FIRST", 3),
    ]
    eventually(lambda: len(os.listdir(gates)) == 3, 150)
    assert (project / "src/app.py").read_text() == dirty
    (gates / "go").touch()
    for card in map(rig.client.wait, task_ids):
        assert (card["check"]["state"], card["patch"]["files"]) == ("passed", 1), card
    for task_id in task_ids[:2]:
        rig.call("tasks.apply", taskId=task_id)
    with refused("TASK_APPLY_CONFLICT", "src/app.py"):
        rig.call("tasks.apply", taskId=task_ids[2])
    assert (project / "src/app.py").read_text().split()[2::3] == ["1", "2", "1"]
    assert (git(project, "status", "--short"), git(project, "log", "--format=%s")) == (
        status,
        "First",
    )
    assert [(project / name).read_text() for name in ("notes", "draft")] == [
        "staged\n",
        "untracked\n",
    ]
