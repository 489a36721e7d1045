"""What a preset puts in a task's home. tests/agents/test_presets.py has the real agents read it."""

import json
import tomllib

import pytest

from tests.support.rig import ACP_AGENT

PRINT = "say(open(os.path.expanduser({!r})).read(), messageId='1')"


@pytest.fixture
def user(rig, monkeypatch):
    monkeypatch.setenv("HOME", str(rig.folder / "user"))
    for name in ("CODEX_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    rig.configure({name: {"preset": name, "command": ACP_AGENT} for name in ("codex", "opencode")})

    def write(name, text):
        path = rig.folder / "user" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


def test_codex_gets_the_users_guidance_and_paths_but_keeps_its_state_private(rig, user):
    settings = """
model_provider = "ollama"
model_instructions_file = "../mine.md"
sqlite_home = "/elsewhere"
mcp_servers.tool = {command = "~/bin/tool", cwd = "src"}
permissions.careful.filesystem = {"~/.ssh" = "deny"}
"""
    home = user(".codex/config.toml", settings).parent.parent
    guidance = (".codex/rules/a.rules", ".codex/AGENTS.md", ".codex/skills/b/SKILL.md")
    for name in (*guidance, ".codex/history.jsonl"):
        user(name, name)
    prompt = f"""
assert [open(os.path.expanduser('~/' + name)).read() for name in {guidance}] == list({guidance})
assert not os.path.exists(os.path.expanduser('~/.codex/history.jsonl'))
{PRINT.format("~/.codex/config.toml")}
"""
    given = tomllib.loads(rig.report(rig.run(prompt, "codex")))
    assert (given["model_instructions_file"], given["sqlite_home"]) == (f"{home}/mine.md", ".")
    assert given["mcp_servers"]["tool"] == {"command": f"{home}/bin/tool", "cwd": "src"}
    assert given["permissions"]["careful"]["filesystem"] == {f"{home}/.ssh": "deny"}


def test_opencode_gets_the_users_paths(rig, user):
    settings = {"a": "{file:~/key}", "b": "{file:../key}", "~/secret/*": "deny", "c": "~5 s"}
    config = user(".config/opencode/opencode.json", json.dumps(settings))
    card = rig.run(PRINT.format("~/.config/opencode/opencode.json"), "opencode")
    assert json.loads(rig.report(card)) == {
        "a": f"{{file:{rig.folder}/user/key}}",
        "b": f"{{file:{config.parent}/../key}}",
        f"{rig.folder}/user/secret/*": "deny",
        "c": "~5 s",
    }


@pytest.mark.parametrize(
    ("preset", "name", "text"),
    [
        ("codex", ".codex/config.toml", 'model_provider = "ollama"'),
        ("opencode", ".config/opencode/opencode.json", '{"a": "~/b"}'),
    ],
)
def test_a_follow_up_writes_nothing_through_a_link_in_the_earlier_home(
    rig, user, preset, name, text
):
    config = user(name, text)
    prompt = f"""
import shutil
shutil.rmtree(folder := os.path.dirname(os.path.expanduser('~/{name}')), ignore_errors=True)
os.path.lexists(folder) or os.symlink({str(config.parent)!r}, folder)
say('Linked.', messageId='1')
"""
    first = rig.run(prompt, preset)
    second = rig.run("say('Again.', messageId='2')", preset, afterTaskId=first["taskId"])
    assert rig.report(second) == "Again."
    assert (config.read_text(), list(config.parent.iterdir())) == (text, [config])
