"""How every real agent must be steered, limited and priced. `WorkerCases` has the fixtures."""

import json
import sys
import time
from pathlib import Path

import pytest

from tests.support.model import script
from tests.support.model_formats import turns
from tests.support.rig import eventually
from tests.support.user import files_in

MCP_TOOL = [sys.executable, str(Path(__file__).with_name("mcp_tool.py"))]


def served(model):
    """As a card has it. The count begins anew."""
    total, written = [sum(column) for column in zip(*model.served, strict=True)], "cacheWriteTokens"
    model.served.clear()
    counts = {"inputTokens": total[0], "outputTokens": total[1], "cachedInputTokens": total[2]}
    return {name: count for name, count in (counts | {written: total[4]}).items() if count}


def tokens(card):
    return {name: count for name, count in card["usage"].items() if name.endswith("Tokens")}


@pytest.mark.long
class SteeringCases:
    delivery = "queued"  # or `steered`
    priced_model = None  # one that it offers and that has a price: its name, and the model called
    cost_source = "price_table"
    has_router = False  # whose calls it does not count, unless a model is chosen
    tells_reset_time = False
    mcp_tool = "tell_word"

    def in_background(self, command):
        """The steps that leave a command running, and end the turn."""
        raise NotImplementedError

    def subagent(self):
        """The steps that have a subagent work, or None if it has none."""
        return

    def at_limit(self, seconds):
        return {"status": 429, "headers": {"retry-after": str(seconds)}}

    def allow_everything(self, agent, user_home):
        """Make the user's own settings let it do anything."""

    def test_a_message_reaches_its_model_once(self, agent, model):
        pause = self.shell("touch began; while [ ! -e go ]; do sleep 0.1; done")
        task_id = agent.start(script(pause, {"text": "First."}), "agent")
        eventually((agent.workspace / "began").exists, 150)
        assert eventually(lambda: agent.card(task_id)["progress"].get("toolCall"))
        message = f"canary-message {script({'text': 'Second.'})}"
        sent = agent.call("tasks.send", taskId=task_id, prompt=message)
        (agent.workspace / "go").touch()
        card = agent.client.wait(task_id)
        assert (sent["delivery"], agent.report(card)) == (self.delivery, "Second.")
        assert card["messages"] == {"steered" if self.delivery == "steered" else "next_turn": 1}
        last = [each for each in model.requests if each.get("tools")][-1]
        assert sum(text.count("canary-message") for _, text in turns(last)) == 1

    def test_it_ends_only_when_its_background_job_has(self, agent):
        steps = self.in_background("sleep 6; echo late > late.txt")
        card = agent.run(script(*steps, {"text": "It has finished."}), "agent")
        assert card["status"] == "completed", card
        assert (agent.workspace / "late.txt").read_text() == "late\n"

    @pytest.mark.parametrize("sandbox", [True, False])
    def test_with_deny_it_changes_nothing_whatever_its_settings(self, agent, user_home, sandbox):
        self.allow_everything(agent, user_home)
        agent.adjust("agent", permissions="deny", sandbox=sandbox)
        (agent.workspace / "kept").write_text("kept")
        before = files_in(agent.workspace)
        steps = (self.write(agent.workspace / "made", "x"), self.shell("touch asked; rm kept"))
        for step in steps:
            card = agent.run(script(step, {"text": "I could not."}), "agent")
            assert card["errorCode"] is None, card
        assert files_in(agent.workspace) == before

    def test_it_uses_the_chosen_model_and_refuses_one_that_it_lacks(self, agent, model):
        model.requests.clear()
        card = agent.run(script({"text": "Hello."}), "agent", model="no-such-model")
        assert (card["status"], card["errorCode"], model.requests) == ("failed", "TASK_INVALID", [])
        name, called = self.priced_model
        (info,) = [each for each in agent.tool()["workers"] if each["name"] == "agent"]
        assert name in info["models"] and name in card["errorMessage"]
        used = {"tokens": {"input": 10_000, "output": 1000}}
        first = agent.run(script({"text": "Hello."} | used), "agent", model=name)
        second = agent.run(script({"text": "Again."} | used), "agent", afterTaskId=first["taskId"])
        assert {each["model"] for each in model.requests} == {called}
        assert first["model"] == second["model"] and first["model"].endswith(called)
        assert first["usage"]["costSource"] == self.cost_source
        assert second["usage"] == pytest.approx(first["usage"])

    def test_it_is_stopped_at_its_cap_and_keeps_its_work(self, agent):
        dear = {"tokens": {"input": 20_000, "output": 10_000}}
        steps = [self.shell(f"touch step-{n}; sleep 1.{n}") | dear for n in range(20)]
        chosen = {"model": self.priced_model[0]}
        one = agent.run(script({"text": "Hello."} | dear), "agent", **chosen)["usage"]["costUsd"]
        card = agent.run(script(*steps), "agent", maxCostUsd=2.5 * one, **chosen)
        assert (card["status"], card["stopReason"]) == ("failed", "max_cost")
        assert 2.5 <= card["usage"]["costUsd"] / one < 5.5
        assert (agent.workspace / "step-1").exists()
        more = {"afterTaskId": card["taskId"], "maxCostUsd": 2.5 * one}
        assert agent.report(agent.run(script(steps[0], {"text": "On."}), "agent", **more)) == "On."

    def test_its_subagents_tokens_count_too(self, agent, model):
        steps = self.subagent() or []
        model.served.clear()
        chosen = {"model": self.priced_model[0]} if self.has_router else {}
        card = agent.run(script(*steps, {"text": "Done."}), "agent", **chosen)
        assert agent.report(card) == "Done."
        assert len(model.served) == len(steps) + 1 + bool(steps)
        assert tokens(card) == served(model)

    def test_it_gets_the_tools_of_its_mcp_servers(self, agent, model):
        agent.home.keys.write_text("WORD=esuohthgil\n")
        agent.adjust("agent", mcp_servers={"words": {"command": MCP_TOOL, "pass_env": ["WORD"]}})
        steps = (self.shell("sleep 2"), {"tool": self.mcp_tool, "args": {}}, {"text": "Done."})
        assert agent.report(agent.run(script(*steps), "agent")) == "Done."
        assert "The word is lighthouse." in json.dumps(model.requests[-1])

    def test_its_providers_limit_is_named_and_holds_the_queue(self, agent):
        card = agent.run(script(self.at_limit(3600)), "agent")
        assert (card["status"], card["errorCode"]) == ("failed", "TASK_PROVIDER_LIMIT")
        assert ("resetsAt" in card["limit"]) is self.tells_reset_time
        if self.tells_reset_time:
            assert card["limit"]["resetsAt"] / 1000 - time.time() == pytest.approx(3600, abs=120)
        waiting = agent.card(agent.start(script({"text": "Hello."}), "agent"))
        assert (waiting["status"], waiting["limit"]) == ("queued", card["limit"])
