"""A task that cannot be confined as its settings and arguments say is refused with the cause."""

import pytest

from persona_tasks.runner.sandbox import advice
from tests.support.rig import UNCONFINED, WORKERS, refused
from tests.support.user import write

MISTAKES = {
    "missing": ({"writable": ["~/missing"]}, "`writable`", "does not exist"),
    "above": ({"writable": ["~"]}, "`writable`", "covers the daemon's home"),
    "within": ({"writable": ["~/home/packs"]}, "`writable`", "covers the daemon's home"),
    "keys": ({"readable": ["~/home/config.toml"]}, "`readable`", "covers the daemon's home"),
    "relative": ({"hidden": [".env"]}, "`hidden`", "must begin with /"),
    "idle": ({"sandbox": False, "network": False}, "`network`", "needs the sandbox"),
}
WITHOUT_BUBBLEWRAP = """
from persona_tasks.system import paths
paths.SYSTEM_FOLDERS = ({folder!r},)
"""


def test_a_wrong_setting_is_refused_with_its_key_and_cause(rig):
    rig.configure({name: WORKERS["sh"] | wrong for name, (wrong, *_) in MISTAKES.items()})
    doctor = rig.cli("doctor", check=False).stdout
    for name, (_, *said) in MISTAKES.items():
        with refused("TASK_HOST_UNAVAILABLE", *said):
            rig.start("true", name)
        assert any(f"worker {name} " in line and said[1] in line for line in doctor.splitlines())
    assert rig.statuses() == {}


def test_arguments_cannot_widen_the_reach(rig):
    write(rig.user, {".ssh/inner/id": "", "diary/day/a": "", "workspace/tests/a": ""})
    (rig.workspace / "away").symlink_to(rig.user)
    (rig.workspace / "alias").symlink_to("tests")
    workers = {
        "sh": WORKERS["sh"] | {"hidden": ["~/diary"]},
        "free": WORKERS["sh"] | {"sandbox": False},
    }
    rig.configure(workers, allowed_workspaces=["~"])
    for path, cause in {
        "..": "leads out",
        "/etc": "leads out",
        "away": "leads out",
        "test": "does not exist",
        "alias": "through a link",
    }.items():
        with refused("TASK_WORKSPACE", "readOnly", cause):
            rig.delegate("true", readOnly=["tests", path])
    with refused("TASK_INVALID", "readOnly needs the sandbox"):
        rig.delegate("true", worker="free", readOnly=["."])
    for workspace in ("~/.ssh", "~/.ssh/inner", "~/diary/day", "~"):
        with refused("TASK_WORKSPACE"):
            rig.delegate("true", workspace=workspace)
    assert rig.statuses() == {}


def test_a_persona_acts_only_in_a_workspace_that_it_could_have_named(rig):
    first = rig.delegate("open('made', 'w'); say('Done.')", worker="acp")["taskId"]
    (elsewhere := rig.user / "elsewhere").mkdir()
    stranger = {"workspace": str(elsewhere)}
    with refused("TASK_WORKSPACE"):
        rig.delegate("say('More.')", stranger, afterTaskId=first)
    with refused("TASK_WORKSPACE"):
        rig.tool(stranger, action="archive_file", taskId=first, path="made")
    assert rig.delegate("say('More.')", afterTaskId=first)["status"] == "completed"
    with rig.persona() as persona:
        assert persona("archive_file", taskId=first, path="made")["sourcePath"] == "made"


@pytest.mark.parametrize(
    ("program", "cause"),
    [(None, "needs bubblewrap"), ("echo 'bwrap: No permissions' >&2; exit 1", "No permissions")],
)
def test_where_no_sandbox_starts_nothing_runs_unconfined(rig, program, cause):
    if program:
        write(rig.user, {"system/bwrap": f"#!/bin/sh\n{program}\n"})
        (rig.user / "system/bwrap").chmod(0o755)
    dsh = {"driver": "dsh", "command": ["true"], "env": {"DEEPSEEK_API_KEY": "dummy"}}
    rig.configure({"free": WORKERS["sh"] | UNCONFINED, "dsh": dsh | UNCONFINED})
    with rig.serving(WITHOUT_BUBBLEWRAP.format(folder=str(rig.user / "system"))):
        with refused("TASK_HOST_UNAVAILABLE", cause, "sandbox = false"):
            rig.start("touch ran")
        with refused("TASK_HOST_UNAVAILABLE", cause, "DSH's own sandbox"):
            rig.start("Go.", "dsh")
        assert cause in rig.tool(action="inspect")["workers"][0]["reason"]
        assert rig.run("true", "free")["status"] == "completed"
    assert not (rig.workspace / "ran").exists()


def test_a_sandbox_that_fails_at_the_start_is_not_blamed_on_the_work(rig):
    write(rig.workspace, {"job": "#!/missing/interpreter\n"})
    (rig.workspace / "job").chmod(0o755)
    rig.configure({"job": {"driver": "command", "command": [str(rig.workspace / "job")]}})
    assert rig.run("Go.", "job")["errorCode"] == "TASK_HOST_UNAVAILABLE"
    assert rig.run("exit 1")["errorCode"] is None


@pytest.mark.parametrize(
    ("file", "fix"),
    [
        (".dockerenv", "--security-opt seccomp=unconfined"),
        ("kernel/apparmor_restrict_unprivileged_userns", "profile bwrap /usr/bin/bwrap"),
        ("unrelated", "plain shell"),
    ],
)
def test_the_fix_is_the_one_for_this_system(tmp_path, monkeypatch, file, fix):
    write(tmp_path, {file: "1\n"})
    marks = {f"{tmp_path}{mark}": flags for mark, flags in advice._CONTAINER_MARKS.items()}
    monkeypatch.setattr(advice, "_CONTAINER_MARKS", marks)
    monkeypatch.setattr(advice, "_KERNEL_SETTINGS", tmp_path)
    assert fix in advice.for_failure("refused", "/usr/bin/bwrap")
