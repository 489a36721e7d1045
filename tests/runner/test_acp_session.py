"""What an ACP agent's session is given: its model, mode, tools and terminals."""

import contextlib
import json
import sys

import pytest

from tests.support.rig import UNCONFINED, WORKERS, Rig, eventually, need_sandbox, refused
from tests.support.scan import files_holding

OPTIONS = [
    {"group": "g", "name": "G", "options": [{"value": v, "name": v} for v in ("Big", "small")]}
]
AS_OPTION = {"id": "m", "name": "M", "category": "model", "type": "select", "currentValue": "Big"}
MODES = [{"id": name, "name": name} for name in ("auto", "default", "bypassPermissions")]
WITH_OPTIONS = {
    "configOptions": [AS_OPTION | {"options": OPTIONS}],
    "modes": {"currentModeId": "auto", "availableModes": MODES},
}
WITH_MODELS = {
    "models": {"currentModelId": "a", "availableModels": [{"modelId": "a"}, {"modelId": "b"}]}
}
TOLD = "say(json.dumps(received))"
RUN = """
def run(command, *args, **more):
    made = call('terminal/create', command=command, args=args, **more)['result']
    call('terminal/wait_for_exit', **made)
    output = call('terminal/output', **made)['result']
    call('terminal/release', **made)
    return output
"""


def offering(session, **more):
    return WORKERS["acp"] | {"env": {"SESSION": json.dumps(session)}} | more


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    need_sandbox()
    with contextlib.closing(Rig(tmp_path_factory.mktemp("agents"))) as rig:
        server = {"command": "sh", "args": ["-c", ":"], "pass_env": ["SERVERS_PASS"]}
        web = {"url": "http://127.0.0.1:9/mcp?k=c4n4ry", "bearer_token_env_var": "WEB"}
        takes_web = {"HELLO": '{"agentCapabilities": {"mcpCapabilities": {"http": true}}}'}
        rig.home.keys.write_text("SERVERS_PASS=c4n4ry-0123456789\nWEB=c4n4ry-9876543210\n")
        (rig.folder / "extra").mkdir()
        workers = {
            "options": offering(WITH_OPTIONS),
            "models": offering(WITH_MODELS),
            "limited": offering(WITH_OPTIONS, models=["small"]),
            "loose": offering(WITH_OPTIONS, **UNCONFINED),
            "denied": offering(
                WITH_OPTIONS, permissions="deny", writable=[str(rig.folder / "extra")]
            ),
            "tooled": WORKERS["acp"] | {"mcp_servers": {"a": server, "b": web}, "env": takes_web},
            "webless": WORKERS["acp"] | {"mcp_servers": {"b": web}},
        }
        rig.configure(workers)
        yield rig


def told(rig, worker, **more):
    card = rig.run(TOLD, worker, **more)
    return card, json.loads(rig.report(card))


def test_a_model_is_chosen_in_either_way_and_a_follow_up_keeps_it(agents):
    card, received = told(agents, "options", model="SMALL")
    assert (card["model"], received["session/set_config_option"]["value"]) == ("small", "small")
    assert told(agents, "options", afterTaskId=card["taskId"])[0]["model"] == "small"
    done = agents.cli("run", TOLD, "--worker", "models", "--model", "b", "--wait")
    assert '"session/set_model": {"sessionId": "s", "modelId": "b"}' in done.stdout


def test_a_model_that_is_not_offered_or_not_listed_is_refused(agents):
    card = agents.run("open('worked', 'w')", "models", model="c")
    assert (card["status"], card["errorCode"]) == ("failed", "TASK_INVALID")
    assert "Choose one of: a, b." in card["errorMessage"]
    assert not (agents.workspace / "worked").exists()
    for worker, cause in (("limited", "Choose one of: small"), ("sh", "no agent")):
        with refused("TASK_INVALID", cause):
            agents.start(TOLD, worker, model="Big")
    assert told(agents, "limited")[0]["model"] == "small"
    choices = {each["name"]: each.get("models") for each in agents.tool()["workers"]}
    assert (choices["models"], choices["limited"], choices["sh"]) == (["a", "b"], ["small"], None)


@pytest.mark.parametrize(
    ("worker", "mode"),
    [("options", "bypassPermissions"), ("loose", "default"), ("denied", "default")],
)
def test_only_in_the_sandbox_is_it_told_not_to_ask(agents, worker, mode):
    assert told(agents, worker)[1]["session/set_mode"]["modeId"] == mode


@pytest.mark.parametrize("isolate", [False, True])
def test_with_deny_an_agent_that_never_asks_still_changes_nothing(agents, isolate):
    places = [str(agents.workspace), str(agents.folder / "extra"), "~"]
    prompt = f"say(str([os.access(os.path.expanduser(each), os.W_OK) for each in {places}]))"
    assert agents.report(agents.run(prompt, "denied", isolate=isolate)) == "[False, False, True]"


def test_mcp_servers_get_their_keys_which_are_never_archived(agents):
    prompt = "open('servers', 'w').write(json.dumps(received['session/new'])); say('A')"
    assert agents.run(prompt, "tooled")["status"] == "completed"
    local, web = json.loads((agents.workspace / "servers").read_text())["mcpServers"]
    assert (local["command"][0], local["args"]) == ("/", ["-c", ":"])
    assert local["env"] == [{"name": "SERVERS_PASS", "value": "c4n4ry-0123456789"}]
    assert web["headers"] == [{"name": "Authorization", "value": "Bearer c4n4ry-9876543210"}]
    assert sorted(files_holding("c4n4ry", agents.home.path)) == [
        agents.home.config,
        agents.home.keys,
    ]
    assert "no MCP server by url" in agents.run(TOLD, "webless")["errorMessage"]


def test_terminals_run_in_the_agents_own_sandbox(agents):
    prompt = f"""{RUN}
open('/tmp/shared', 'w').write('one sandbox')
outputs = [
    run('cat /tmp/shared; pwd; echo $WORD >&2; exit 3', env=[{{'name': 'WORD', 'value': 'hi'}}]),
    run('cat', {str(agents.home.keys)!r})['exitStatus'],
    run('touch', '/usr/made')['exitStatus'],
    run({sys.executable!r}, '-c', 'print("é" * 9, end="")', outputByteLimit=5),
    call('terminal/create', command='missing', args=['a'])['error']['code'],
    call('terminal/output', terminalId='released')['error']['code'],
]
made = call('terminal/create', command='sleep 600')['result']
call('terminal/kill', **made)
say(json.dumps([*outputs, call('terminal/wait_for_exit', **made)['result']]))
"""
    card = agents.run(prompt, "acp")
    whole, hidden, outside, cut, missing, released, killed = json.loads(agents.report(card))
    assert whole["output"] == f"one sandbox{agents.workspace}\nhi\n"
    assert [each["exitCode"] for each in (whole["exitStatus"], hidden, outside)] == [3, 1, 1]
    assert (cut["output"], cut["truncated"], killed["signal"]) == ("éé", True, "SIGKILL")
    assert (missing, released) == (-32602, -32602)
    assert "hi\n[exit code 3]" in agents.transcript(card)


@pytest.mark.parametrize("worker", ["acp", "loose"])
def test_a_terminal_that_outlives_the_turn_is_waited_for_until_a_cancel(agents, worker):
    task_id = agents.start("call('terminal/create', command='sleep 600'); say('A')", worker)
    eventually(lambda: agents.card(task_id).get("progress", {}).get("toolCall") == "sleep 600")
    assert agents.call("tasks.cancel", taskId=task_id)["status"] == "cancelled"
    assert agents.processes(task_id) == []
