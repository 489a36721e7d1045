"""How an ACP agent is prompted, and when its turn counts as completed."""

import contextlib
import json

import pytest

from tests.support.rig import WORKERS, Rig

# Like real agents, this one takes a prompt for a command by its first character.
COMMANDING = """
import json, sys
from acp_agent import say, send
for line in sys.stdin:
    call = json.loads(line)
    if call['method'] == 'session/prompt':
        text = call['params']['prompt'][0]['text']
        say('A command.' if text.strip(' \\n\\ufeff')[0] in '/$!' else text)
    send(id=call['id'], result={'protocolVersion': 1, 'sessionId': 's', 'stopReason': 'end_turn'})
"""


def greeting(**hello):
    return WORKERS["acp"] | {"env": {"HELLO": json.dumps(hello)}}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    python, agent = WORKERS["acp"]["command"]
    commanding = {"driver": "acp", "command": [python, "-c", COMMANDING]}
    workers = {
        "commanding": commanding | {"env": {"PYTHONPATH": agent.rpartition("/")[0]}},
        "v0": greeting(protocolVersion=0),
        "v2": greeting(protocolVersion=2),
        "opencode": greeting(agentInfo={"name": "OpenCode", "version": "1"}),
    }
    with contextlib.closing(Rig(tmp_path_factory.mktemp("turns"))) as made:
        made.configure(workers)
        yield made


@pytest.mark.parametrize("prompt", ["/logout keeps the cookie", "\ufeff\n /init", "$HOME is unset"])
def test_a_prompt_is_never_taken_for_a_command(rig, prompt):
    card = rig.run(prompt, "commanding")
    assert rig.report(card) == f"Task:\n{prompt}"
    assert rig.content(card, card["capture"]["promptDocumentId"]).decode() == prompt


def test_any_other_prompt_is_sent_as_it_is(rig):
    assert rig.report(rig.run("Fix /status", "commanding")) == "Fix /status"


@pytest.mark.parametrize("prompt", ["think('Hm.'); tool('ls', 'seen')", "say(' \\n')"])
def test_a_turn_without_a_message_is_never_completed(rig, prompt):
    card = rig.run(prompt, "acp")
    assert (card["status"], card["resultDocumentId"]) == ("failed", None)
    assert "without a message" in card["errorMessage"]


@pytest.mark.parametrize("version", [0, 2])
def test_an_agent_of_another_protocol_version_gets_no_prompt(rig, version):
    card = rig.run("say('Hello.')", f"v{version}")
    assert (card["status"], card["errorCode"]) == ("failed", "TASK_HOST_UNAVAILABLE")
    assert f"version {version} of ACP" in card["errorMessage"]
    assert [json.loads(line)["method"] for line in rig.lines(card, "stdin")] == ["initialize"]


@pytest.mark.parametrize("database", [None, "not SQLite"])
def test_opencodes_tokens_are_absent_when_only_its_last_call_is_known(rig, database):
    prompt = f"""
if {database!r}:
    os.makedirs(folder := os.path.expanduser('~/.local/share/opencode'))
    open(folder + '/opencode.db', 'w').write({database!r})
say('Done.'); end(usage={{'inputTokens': 100, 'outputTokens': 20, 'totalTokens': 120}})
"""
    card = rig.run(prompt, "opencode")
    assert (rig.report(card), card["usage"]) == ("Done.", None)
    assert "tokens are not counted" in rig.transcript(card)
