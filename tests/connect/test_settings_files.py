"""`connect` and the settings files of all four hosts, as people really save them."""

import json
import re
import shlex
import stat
import tomllib
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from persona_tasks.cli.main import commands
from persona_tasks.connect.checks import check_hosts
from persona_tasks.connect.hosts import HOSTS
from persona_tasks.home import Home
from persona_tasks.system import jsonc
from tests.support.rig import PROGRAM, refused

FILES = {
    "dsh": ".dsh/cordis.patch.yml",
    "codex": ".codex/config.toml",
    "opencode": ".config/opencode/opencode.json",
    "claude": ".claude.json",
}
FOLDER_VARIABLES = {
    "dsh": ("DSH_HOME", "cordis.patch.yml"),
    "codex": ("CODEX_HOME", "config.toml"),
    "opencode": ("XDG_CONFIG_HOME", "opencode/opencode.json"),
    "claude": ("CLAUDE_CONFIG_DIR", ".claude.json"),
}
USUAL = {
    "dsh": "# 我的\n- id: a  # why\n  config:\n    key: !!js process.env.KEY\n\n# the end\n",
    "codex": '# 我的\nmodel = "m"  # why\n\n[mcp_servers.a]\n# inner\ncommand = "x"\n\n[tui]\n',
    "opencode": (
        '// 我的\n{\n\t"$schema": "a://b", /* why */\n\t"mcp": {\n'
        '\t\t"a": {"command": ["x,]",],}, // inner\n\t},\n}\n'
    ),
    "claude": '{\n  "我的": 1.50,\n  "mcpServers": {\n    "a": {"command": "x"}\n  }\n}',
}
UNUSUAL = [
    ("dsh", "# a template\n[]\n"),
    ("dsh", "[ # nothing yet\n]"),
    ("dsh", "---\n# only a comment"),
    ("dsh", "[{id: a}, # why\n {id: b},]\n"),
    ("dsh", "---\n  - id: a\n    text: |\n      - one\n\n  # last\n...\n"),
    ("dsh", "- &a {id: a}\n- id: b"),
    ("dsh", "- insert:\n  - id: persona-tasks\n    name: /old\n  # why\n  - {id: a}\n"),
    ("dsh", "- insert: [{id: persona-tasks, name: /old, config: {}}, {id: a}] # why\n"),
    ("codex", 'model = "m" # why'),
    ("codex", 'mcp_servers = { a = { command = "x" } } # why\n'),
    ("codex", 'mcp_servers.a.command = "x" # why\nmodel = "m"\n'),
    ("codex", '[mcp_servers.persona-tasks]\nurl = "u"\n\n# about tui\n[tui]\n[mcp_servers.a]\n'),
    ("codex", '[mcp_servers.persona-tasks]\n[mcp_servers.persona-tasks.env]\nA = "1"\n# b\n[b]\n'),
    ("opencode", "// only a comment"),
    ("opencode", '{"mcp":{"a":{}}}'),
    ("opencode", '{"model": "m" // why\n}'),
    ("opencode", '{"mcp": { /* none yet */ }}'),
    ("opencode", '{"mcp": {"persona-tasks": {"type": "remote"} /* why */ , "a": {}}}'),
    ("opencode", '{"mcp": { // why\n"persona-tasks": {}, "a": {}}}'),
    ("claude", "{}"),
]
BROKEN = [
    ("dsh", "- id: [a\n", "line 2"),
    ("dsh", "id: a\n", "must be a list"),
    ("codex", 'a = 1\nmodel = "m\n', "line 2"),
    ("codex", "mcp_servers = 1\n", "must be a table"),
    ("opencode", '{ /* a\n */ "a": 1 "b": 2}', "line 2"),
    ("opencode", '{"mcp": []}', "mcp must be an object"),
    ("opencode", "{,}", "line 1"),
    ("claude", "{\n// no comments here\n}", "line 2"),
    ("claude", "[]", "must be an object"),
]
HOOK_FILES = {"codex": ".codex/hooks.json", "claude": ".claude/settings.json"}
USERS_HOOKS = {
    "hooks": {
        "SessionStart": [
            {"matcher": "resume", "hooks": [{"type": "command", "command": "echo it's"}]},
            {"hooks": [{"type": "command", "command": "persona-tasks --home /x hook | tee log"}]},
        ],
    },
    "description": "mine",
}
every_host = pytest.mark.parametrize("host", HOSTS)
hosts_with_hooks = pytest.mark.parametrize("host", HOOK_FILES)


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    (folder := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", str(folder / "bin"))
    for variable, _ in FOLDER_VARIABLES.values():
        monkeypatch.delenv(variable, raising=False)
    return folder


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / 'my "人格" #1: \\ 🙂')


def connect(home, *arguments):
    words = ["--home", str(home.path), "connect", *arguments]
    return CliRunner().invoke(commands, words, catch_exceptions=False).output


def save(host, text, encoding="utf-8"):
    path = Path.home() / FILES[host]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def save_hooks(host, text):
    path = Path.home() / HOOK_FILES[host]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def load(host, path):
    text = path.read_text("utf-8-sig")
    if host == "dsh":
        return yaml.load(text, yaml.BaseLoader)
    return tomllib.loads(text) if host == "codex" else jsonc.get(text, ())


def command_in(host, path):
    settings = load(host, path)
    if host == "dsh":
        rows = [row for patch in settings for row in patch.get("insert", [])]
        (row,) = [row for row in rows if row["id"] == "persona-tasks"]
        assert Path(row["name"]).is_file()
        return row["config"]["command"]
    if host == "opencode":
        return settings["mcp"]["persona-tasks"]["command"]
    entry = settings["mcp_servers" if host == "codex" else "mcpServers"]["persona-tasks"]
    return [entry["command"], *entry["args"]]


@every_host
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["lf", "crlf"])
def test_connecting_can_be_shown_repeated_and_undone_to_the_byte(home, host, mark, newline):
    path = save(host, mark + USUAL[host].replace("\n", newline))
    before = path.read_bytes()
    shown = connect(home, host, "--print")
    assert str(path) in shown and PROGRAM in shown and path.read_bytes() == before

    assert connect(home, host).splitlines()[:-1] == shown.splitlines()[:-1]
    after = path.read_bytes()
    assert command_in(host, path) == [PROGRAM, "--home", str(home.path), "mcp"]
    assert after.startswith(before[:4]) and after.count(b"\n") == after.count(newline.encode())
    assert "already connected" in connect(home, host)
    assert PROGRAM in connect(home, host, "--remove", "--print") and path.read_bytes() == after

    connect(home, host, "--remove")
    assert path.read_bytes() == before
    assert "not connected" in connect(home, host, "--remove")


@pytest.mark.parametrize(("host", "text"), UNUSUAL + [(h, t) for h in HOSTS for t in ("", " \n")])
def test_any_layout_keeps_its_comments_and_other_entries(home, host, text):
    def assert_kept():
        now = path.read_text()
        for comment in re.findall(r"#.*|//.*|/\*.*\*/", text):
            assert comment in now
        assert re.findall(r"\ba\b", now.replace(str(home.path.parent), ""))[: len(others)] == others

    path, others = save(host, text), re.findall(r"\ba\b", text)
    connect(home, host)
    assert command_in(host, path) == [PROGRAM, "--home", str(home.path), "mcp"]
    assert_kept()
    connect(home, host, "--remove")
    assert "persona-tasks" not in path.read_text()
    assert isinstance(load(host, path), list if host == "dsh" else dict)  # or it would not start
    assert_kept()


@pytest.mark.parametrize(
    ("host", "text", "cause", "encoding"),
    [(*case, "utf-8") for case in BROKEN] + [(h, USUAL[h], "UTF-8", "utf-16") for h in HOSTS],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(home, host, text, cause, encoding):
    path = save(host, text, encoding)
    for options in ((), ("--remove",)):
        with refused("TASK_INVALID", str(path), cause):
            connect(home, host, *options)
    assert path.read_bytes() == text.encode(encoding)
    ((name, problem, fix),) = check_hosts(home)
    assert name == host and cause in problem and f"connect {host}" in fix


@every_host
def test_a_linked_dotfile_keeps_its_link_and_mode(home, user, host):
    link = save(host, USUAL[host])
    real = link.rename(user / "dotfile")
    link.symlink_to(real)
    real.chmod(0o440)
    with refused("TASK_STORAGE", str(real), "read-only"):
        connect(home, host)
    real.chmod(0o640)
    connect(home, host)
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert command_in(host, real)[0] == PROGRAM


@every_host
def test_the_hosts_own_variable_says_where_its_settings_are(home, user, host, monkeypatch):
    variable, name = FOLDER_VARIABLES[host]
    monkeypatch.setenv(variable, str(user / "elsewhere"))
    connect(home, host, "--print")
    connect(home, host, "--remove")
    assert list(user.iterdir()) == []
    connect(home, host)
    assert list(user.iterdir()) == [user / "elsewhere"]
    assert command_in(host, user / "elsewhere" / name)[0] == PROGRAM


@every_host
def test_checks_find_a_lost_program_or_another_home_and_the_fix_works(home, user, host):
    assert check_hosts(home) == []
    other, path = Home(user / "other"), user / FILES[host]
    connect(other, host)
    assert check_hosts(other) == [(host, None, None)]
    assert f"another home, {other.path}" in check_hosts(home)[0][1]
    path.write_text(path.read_text().replace(PROGRAM, "/gone/persona-tasks"))
    assert "/gone/persona-tasks" in check_hosts(other)[0][1]
    connect(home, host)
    assert check_hosts(home) == [(host, None, None)]


def test_checks_find_a_lost_plugin(home, user):
    connect(home, "dsh")
    path = user / FILES["dsh"]
    path.write_text(path.read_text().replace("index.mjs", "gone.mjs"))
    assert "gone.mjs" in check_hosts(home)[0][1]


@pytest.mark.parametrize(
    ("host", "text", "own"),
    [
        ("dsh", "- insert: [{id: persona-tasks, name: a, config: {}, %s}]", "disabled: true"),
        ("codex", "[mcp_servers.persona-tasks]\n%s\n", "tool_timeout_sec = 999 # why"),
        ("opencode", '{"mcp": {"persona-tasks": {%s}}}', '"timeout": 999000'),
        ("claude", '{"mcpServers": {"persona-tasks": {%s}}}', '"timeout": 999000'),
    ],
)
def test_what_the_user_added_to_the_entry_stays(home, host, text, own):
    path = save(host, text % own)
    connect(home, host)
    assert own in path.read_text() and command_in(host, path)[0] == PROGRAM


def test_opencode_is_changed_in_the_file_that_has_the_entry(home, user):
    connect(Home(user / "other"), "opencode")
    (jsonc_file := (user / FILES["opencode"]).with_suffix(".jsonc")).write_text("{}")
    connect(home, "opencode")
    assert jsonc_file.read_text() == "{}" and check_hosts(home) == [("opencode", None, None)]


def test_claude_may_delegate_but_not_forget_without_asking(home, user):
    (user / ".claude").mkdir()
    (settings := user / ".claude/settings.json").write_text('{"permissions": {"allow": {}}}')
    with refused("TASK_INVALID", str(settings), "allow must be a list"):
        connect(home, "claude")
    assert not (user / FILES["claude"]).exists()
    settings.write_text('{"permissions": {"allow": ["Read"]}}')
    rules = [f"mcp__persona-tasks__persona_{tool}" for tool in ("task", "goal", "learn")]
    for options, added in (((), rules), (("--remove",), [])):
        connect(home, "claude", *options)
        assert json.loads(settings.read_text())["permissions"] == {"allow": ["Read", *added]}


def test_a_failure_of_claudes_own_command_is_passed_on(home, user):
    path = save("claude", "{}")
    (user / "bin").mkdir()
    (user / "bin/claude").write_text("#!/bin/sh\necho blocked by policy >&2; exit 1\n")
    (user / "bin/claude").chmod(0o700)
    with refused("TASK_HOST_UNAVAILABLE", "blocked by policy"):
        connect(home, "claude")
    assert path.read_text() == "{}"


def own_hooks(path, home):
    """Each event with the arguments of our command."""
    start = shlex.join([PROGRAM, "--home", str(home.path)])
    return sorted(
        event + handler["command"].removeprefix(start)
        for event, groups in json.loads(path.read_text("utf-8-sig"))["hooks"].items()
        for group in groups
        for handler in group["hooks"]
        if handler["command"].startswith(PROGRAM)
    )


@hosts_with_hooks
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["lf", "crlf"])
def test_hooks_are_offered_added_beside_the_users_and_undone_to_the_byte(home, host, mark, newline):
    path = save_hooks(host, mark + json.dumps(USERS_HOOKS, indent=2).replace("\n", newline))
    before = path.read_bytes()
    assert "UserPromptSubmit" in connect(home, host, "--hooks", "--print")
    assert path.read_bytes() == before
    assert "--hooks" in connect(home, host)
    for_waking = {
        "claude": ["PreToolUse hook", "SessionEnd wake", "Stop wake", "UserPromptSubmit wake"],
        "codex": ["Stop wake --hold", "UserPromptSubmit wake"],
    }[host]
    assert own_hooks(path, home) == for_waking

    assert ("trusted" in connect(home, host, "--hooks")) == (host == "codex")
    for_recall = ["SessionStart hook", "UserPromptSubmit hook"]
    assert own_hooks(path, home) == sorted(for_waking + for_recall)
    for options in ((), ("--hooks",)):
        (said,) = connect(home, host, *options).splitlines()
        assert "already connected" in said

    connect(home, host, "--remove")
    assert path.read_bytes() == before


@hosts_with_hooks
def test_checks_find_hooks_of_another_home_and_connecting_corrects_them_in_place(home, user, host):
    connect(home, host)
    mine = {"type": "command", "command": "date"}
    old = {"type": "command", "command": f"{PROGRAM} --home {user}/other hook", "timeout": 99}
    path = save_hooks(host, json.dumps({"hooks": {"SessionStart": [{"hooks": [old, mine]}]}}))
    assert f"{path} is connected to another home" in check_hosts(home)[0][1]

    connect(home, host)
    new = old | {"command": shlex.join([PROGRAM, "--home", str(home.path), "hook"])}
    assert json.loads(path.read_text())["hooks"]["SessionStart"] == [{"hooks": [new, mine]}]
    assert check_hosts(home) == [(host, None, None)]
    connect(home, host, "--remove")
    assert json.loads(path.read_text()) == {"hooks": {"SessionStart": [{"hooks": [mine]}]}}


@pytest.mark.parametrize(
    ("host", "text", "cause"),
    [
        ("codex", '{"hooks":\n', "line 2"),
        ("claude", '{"hooks": []}', "hooks must be an object"),
        ("claude", '{"hooks": {"SessionStart": {}}}', "SessionStart must be a list"),
    ],
)
def test_unusable_hooks_change_nothing_and_do_not_keep_the_tools_out(home, user, host, text, cause):
    path = save_hooks(host, text)
    with refused("TASK_INVALID", str(path), cause):
        connect(home, host, "--hooks")
    assert path.read_text() == text and not (user / FILES[host]).exists()
    assert "Connected" in connect(home, host)


def test_a_host_without_hooks_says_so(home, user):
    with refused("TASK_INVALID", "no command hooks"):
        connect(home, "opencode", "--hooks")
    assert list(user.iterdir()) == []
    assert "--hooks" not in connect(home, "opencode")


tricky = st.text('/*,]}"\\\n a', max_size=5)
values = st.recursive(tricky, lambda inner: st.lists(inner) | st.dictionaries(tricky, inner))


@given(st.dictionaries(tricky, values, max_size=3), st.sampled_from([None, 2]), values)
def test_json_edits_agree_with_the_standard_parser(settings, indent, value):
    text = jsonc.put(json.dumps(settings, indent=indent), ("new", "key"), value)
    assert json.loads(text) == settings | {"new": {"key": value}}
    for key in (*settings, "new"):
        rest = json.loads(jsonc.remove(text, (key,)))
        assert rest == {name: kept for name, kept in json.loads(text).items() if name != key}
