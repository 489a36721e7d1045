"""The real Codex, OpenCode and Claude Code as the persona's host, each set up by `connect`."""

import json
import os
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.agents import (
    claude_environment,
    codex_environment,
    node_modules,
    opencode_environment,
    program,
)
from tests.support.parents import (
    CORRECTION,
    EXCERPT,
    PROPOSAL,
    REPORT,
    RULE,
    Reader,
    account,
    replies,
    scripted,
    task,
    teach,
)

pytestmark = pytest.mark.timeout(900)  # the first run installs the agents

CLAUDE = "@anthropic-ai/claude-code@2.1.358"
LONGER_THAN_A_WAIT = 55
BLAME = f"{CORRECTION} Do it again, subagent."


def codex(model, user):
    return [program("codex"), "exec", "--skip-git-repo-check"], codex_environment(model, user)


def opencode(model, user):
    return [program("opencode"), "run"], opencode_environment(model, user)


def claude(model, user):
    """On the user's PATH, so that `connect` uses its command. The launcher needs a script."""
    programs = node_modules("claude", CLAUDE).glob("@anthropic-ai/claude-code-*/claude")
    os.symlink(min(programs, key=lambda path: len(str(path))), user / "bin/claude")
    return [user / "bin/claude", "--print"], claude_environment(model)


def run(rig, environment, *command):
    return subprocess.run(
        command,
        cwd=rig.workspace,
        env=environment | {"PWD": str(rig.workspace)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=100,
    )


def trust_codex_hooks(rig, environment):
    """What the user does with /hooks: Codex names each hook's hash, and it is stored."""
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "t", "version": "1"}}},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(rig.workspace)]}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("codex"), "app-server"], env=environment, **pipes) as server:
        for request in requests:
            print(json.dumps(request), file=server.stdin, flush=True)
            reply = next(r for r in map(json.loads, server.stdout) if r.get("id") == request["id"])
        server.communicate()
    with Path(environment["HOME"], ".codex/config.toml").open("a") as config:
        for hook in reply["result"]["data"][0]["hooks"]:
            config.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


@pytest.mark.parametrize(
    ("host", "provenance"), [(codex, "session"), (opencode, "none"), (claude, "session")]
)
def test_it_creates_waits_and_reads_a_long_chinese_report_whole(rig, host, provenance):
    reader, environment = Reader(rig, LONGER_THAN_A_WAIT), account(rig.folder)
    with scripted(reader) as model:
        command, variables = host(model, Path(environment["HOME"]))
        environment |= variables
        rig.cli("connect", host.__name__, env=environment)
        done = run(rig, environment, *command, "Read the whole report.")
    assert "I have read it all." in done.stdout, done.stderr
    assert reader.text == REPORT
    created, first_wait = reader.replies[:2]
    assert (created["provenance"], first_wait["timedOut"]) == (provenance, True)


@pytest.mark.parametrize(
    ("host", "subagent", "resume", "compact"),
    [
        (
            codex,
            {"tool": "spawn_agent", "args": {"message": BLAME}},
            ["resume", "--last"],
            ["-c", "model_auto_compact_token_limit=50", "resume", "--last", "Compact."],
        ),
        (
            claude,
            {
                "tool": "Agent",
                "args": {"description": "Help", "prompt": BLAME, "run_in_background": True},
            },
            ["--continue"],
            ["--continue", "/compact"],
        ),
    ],
    ids=["codex", "claude"],
)
def test_its_hooks_recall_and_hear_only_the_person(rig, host, subagent, resume, compact):
    record_id, environment = teach(rig), account(rig.folder)
    steps = [task("create", prompt="true"), PROPOSAL, subagent]
    has_subagent_run = threading.Event()

    def persona(conversation):
        if any(kind == "user" and BLAME in text for kind, text in conversation):
            has_subagent_run.set()
            return {"text": CORRECTION}  # Claude Code submits this report as a prompt
        if steps:
            return steps.pop(0)
        assert has_subagent_run.wait(60)
        return {"text": "Very well."}

    def heard():
        return [each for each in rig.call("signals.list")["items"] if each["kind"] == "correction"]

    with scripted(persona) as model:
        command, variables = host(model, Path(environment["HOME"]))
        environment |= variables
        rig.cli("connect", host.__name__, "--hooks", env=environment)
        if host is codex:
            trust_codex_hooks(rig, environment)

        def last_request_after(*words):
            done = run(rig, environment, *command, *words)
            assert done.returncode == 0, done.stderr
            return json.dumps([each for each in model.requests if each.get("tools")][-1])

        last_request_after("Where is the lighthouse key?")
        assert heard() == []
        request = last_request_after(*resume, CORRECTION)
        assert (request.count(RULE), request.count(EXCERPT), len(heard())) == (1, 1, 1)
        last_request_after(*compact)
        request = last_request_after(*resume, "Go on.")
        assert (request.count(RULE), request.count(EXCERPT)) == (1, 0)

        rig.cli("connect", host.__name__, "--remove", env=environment)
        assert RULE not in last_request_after("A new conversation.")
    created, _taught = rig.statuses()
    assert rig.card(created)["sourceRecordIds"] == [record_id]
    assert "Ports" in [lesson["title"] for lesson in rig.call("lessons.list")["items"]]


class Delegator:
    """Creates a task and ends its turn. Once it is told of the ending, it reads the report."""

    def __init__(self, prompt):
        self.prompt = prompt

    def __call__(self, conversation):
        got = replies(conversation)
        if not got:
            return task("create", prompt=self.prompt)
        task_id = got[0]["taskId"]
        if len(got) == 2:
            return {"text": f"It says {got[1]['summary']['text']}."}
        if any(f"{task_id} is ready: completed" in text for _, text in conversation):
            return task("status", taskId=task_id)
        return {"text": "I have delegated it."}


def connected(rig, host, model):
    environment = account(rig.folder)
    command, variables = host(model, Path(environment["HOME"]))
    environment |= variables
    rig.cli("connect", host.__name__, env=environment)
    if host is codex:
        trust_codex_hooks(rig, environment)
    return command, environment


def notices_in(model):
    return json.dumps([each for each in model.requests if each.get("tools")][-1]).count(
        "is ready: "
    )


RESUMING = pytest.mark.parametrize(
    ("host", "resume"),
    [(codex, ["resume", "--last"]), (claude, ["--continue"])],
    ids=["codex", "claude"],
)


@RESUMING
def test_it_holds_its_turn_and_acts_on_an_ending_without_a_wait(rig, host, resume):
    with scripted(Delegator("sleep 6; echo lighthouse")) as model:
        command, environment = connected(rig, host, model)
        done = run(rig, environment, *command, "Delegate it.")
        assert "It says lighthouse." in done.stdout, done.stderr
        run(rig, environment, *command, *resume, "Anything else?")
        assert notices_in(model) == 1


def test_an_idle_claude_code_is_woken_and_acts_on_an_ending_without_a_wait(rig):
    with scripted(Delegator("while [ ! -e go ]; do sleep 0.1; done; echo lighthouse")) as model:
        command, environment = connected(rig, claude, model)
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [*command, *streams], cwd=rig.workspace, env=environment, **pipes
        ) as host:
            results = (e["result"] for e in map(json.loads, host.stdout) if e["type"] == "result")

            def say(text):
                prompt = {"type": "user", "message": {"role": "user", "content": text}}
                print(json.dumps(prompt), file=host.stdin, flush=True)
                return next(results)

            assert say("Delegate it.") == say("Are you there?") == "I have delegated it."
            rig.kill_daemon()
            (rig.workspace / "go").touch()
            assert next(results) == "It says lighthouse."
            say("Anything else?")
            host.stdin.close()
        assert notices_in(model) == 1


@RESUMING
def test_a_conversation_that_was_closed_hears_with_its_next_prompt(rig, host, resume):
    rig.configure(hold_seconds=0)
    with scripted(Delegator("while [ ! -e go ]; do sleep 0.1; done; echo lighthouse")) as model:
        command, environment = connected(rig, host, model)
        assert "I have delegated it." in run(rig, environment, *command, "Delegate it.").stdout
        (rig.workspace / "go").touch()
        rig.client.wait(*rig.statuses())
        rig.stop()
        assert "It says lighthouse." in run(rig, environment, *command, *resume, "Well?").stdout
        assert notices_in(model) == 1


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
