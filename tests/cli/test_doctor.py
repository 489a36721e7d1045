import json
import os

import pytest

from tests.support.rig import dsh_worker, need_dsh


def doctor(rig, **variables):
    environment = {"PATH": os.defpath, "HOME": str(rig.folder)} | variables
    done = rig.cli("doctor", "--json", check=False, env=environment)
    found = {
        each["check"]: (each["level"], each["message"]) for each in json.loads(done.stdout)["items"]
    }
    assert done.returncode == any(level == "problem" for level, _ in found.values())
    return found


def test_each_finding_comes_with_its_fix_and_nothing_is_started(rig):
    rig.configure(
        {
            "missing": {"driver": "command", "command": ["no-such-program"]},
            "mute": {"driver": "acp", "command": ["sh", "-c", "echo Not signed in >&2; exit 3"]},
            "keyed": {"driver": "command", "command": ["sh"], "pass_env": ["SOME_KEY"]},
            "codex": {"preset": "codex", "command": ["sh"]},
            "opencode": {"preset": "opencode"},
        }
    )
    rig.home.path.chmod(0o755)
    found = doctor(rig, SOME_KEY="secret")
    for check, level, words in [
        ("home", "warning", "chmod 700"),
        ("worker acp", "ok", "handshake"),
        ("worker missing", "problem", "Correct the worker's command"),
        ("worker mute", "problem", "Not signed in"),
        ("worker keyed", "warning", "keys.env"),
        ("worker codex", "problem", "codex login"),
        ("worker opencode", "problem", "npm install"),
    ]:
        assert found[check][0] == level and words in found[check][1], check
    assert [path.name for path in rig.home.path.iterdir()] == ["config.toml"]


def test_wrong_or_unread_settings_are_found(rig):
    rig.statuses()
    rig.configure({"new": {"driver": "command", "command": ["sh"]}})
    assert "persona-tasks restart" in doctor(rig)["daemon"][1]
    rig.configure(max_runing=1)
    assert "max_runing" in doctor(rig)["settings"][1]


@pytest.mark.long
def test_the_real_dsh_is_checked_without_a_model_call(rig, model):
    need_dsh()
    rig.configure({"dsh": dsh_worker(model, rig.folder)})
    assert doctor(rig)["worker dsh"][0] == "ok"
    assert model.requests == []


@pytest.mark.long
def test_a_connected_host_is_checked(rig):
    rig.cli("connect", "codex", env={"PATH": os.defpath, "HOME": str(rig.folder)})
    assert doctor(rig)["host codex"][0] == "ok"
    settings = rig.folder / ".codex/config.toml"
    settings.write_text(settings.read_text().replace("bin/persona-tasks", "bin/moved"))
    assert "connect codex" in doctor(rig)["host codex"][1]
