"""The real Codex, OpenCode and Claude Code as the persona's host, each set up by `connect`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import codex_environment, node_modules, opencode_environment, program
from tests.support.parents import REPORT, Reader, account, scripted

pytestmark = pytest.mark.timeout(900)  # the first run installs the agents

CLAUDE = "@anthropic-ai/claude-code@2.1.358"
LONGER_THAN_A_WAIT = 55


def codex(model, user):
    return [program("codex"), "exec", "--skip-git-repo-check"], codex_environment(model, user)


def opencode(model, user):
    return [program("opencode"), "run"], opencode_environment(model, user)


def claude(model, user):
    """On the user's PATH, so that `connect` uses its command. The launcher needs a script."""
    programs = node_modules("claude", CLAUDE).glob("@anthropic-ai/claude-code-*/claude")
    os.symlink(min(programs, key=lambda path: len(str(path))), user / "bin/claude")
    off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    variables = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
    return [user / "bin/claude", "--print"], variables | dict.fromkeys(off, "1")


@pytest.mark.parametrize(
    ("host", "provenance"), [(codex, "session"), (opencode, "none"), (claude, "none")]
)
def test_it_creates_waits_and_reads_a_long_chinese_report_whole(rig, host, provenance):
    reader, environment = Reader(rig, LONGER_THAN_A_WAIT), account(rig.folder)
    with scripted(reader) as model:
        command, variables = host(model, Path(environment["HOME"]))
        environment |= variables
        rig.cli("connect", host.__name__, env=environment)
        done = subprocess.run(
            [*command, "Read the whole report."],
            cwd=rig.workspace,
            env=environment | {"PWD": str(rig.workspace)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
    assert "I have read it all." in done.stdout, done.stderr
    assert reader.text == REPORT
    created, first_wait = reader.replies[:2]
    assert (created["provenance"], first_wait["timedOut"]) == (provenance, True)


def test_claude_codes_own_command_keeps_the_rest_of_its_file(rig, model):
    environment = account(rig.folder)
    user = Path(environment["HOME"])
    environment |= claude(model, user)[1]
    other = {"other": {"type": "stdio", "command": "true", "args": []}}
    stale = {"persona-tasks": {"command": "/gone", "env": {"MINE": "1"}}}
    (real := user / "dotfile.json").write_text(json.dumps({"mcpServers": other | stale}))
    (user / ".claude.json").symlink_to(real)

    rig.cli("connect", "claude", env=environment)
    state = json.loads(real.read_text())
    assert "firstStartTime" in state  # only Claude Code itself writes that
    assert state["mcpServers"]["persona-tasks"]["env"] == {"MINE": "1"}
    assert "already connected" in rig.cli("connect", "claude", env=environment).stdout
    rig.cli("connect", "claude", "--remove", env=environment)
    assert json.loads(real.read_text())["mcpServers"] == other
