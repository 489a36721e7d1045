"""Trajectories, as Harbor's own models read them."""

import json

import pytest

from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.features.export.turns import Gatherer
from tests.support.exports import ODD_BYTES, exported
from tests.support.harbor import trajectory_model

WORK = """
def done(call, output):
    update('tool_call_update', toolCallId=call, status='completed', rawOutput=output)
think('Hm'); think('m.'); say('Loo'); raw(b'noise\\n'); say('king.')
tool('slow'); tool('quick', 'one')
say('Waiting.')
done('slow', 'two')
tool('quick', 'three'); done('never called', 'four')
say('Done.')
end(usage={'inputTokens': 7, 'outputTokens': 3, 'totalTokens': 10})
"""


@pytest.fixture(scope="module")
def trajectory(shared):
    model = trajectory_model()
    return lambda card: model.model_validate_json(exported(shared, card["taskId"], "atif"))


def results(step):
    return [(each.source_call_id, each.content) for each in step.observation.results]


def test_results_join_their_calls_and_the_prompt_is_marked(shared, trajectory):
    read = trajectory(shared.delegate(WORK, worker="acp"))
    prompt, first, noise, second, last = read.steps
    assert (prompt.source, prompt.message, prompt.extra["ai_written"]) == ("user", WORK, True)
    assert (first.reasoning_content, first.message) == ("Hmm.", "Looking.")
    assert first.tool_calls[0].arguments == {"command": "slow"}
    assert results(first) == [("slow", "two"), ("quick", "one")]
    assert (noise.source, noise.message) == ("system", "noise")
    assert results(second) == [("quick", "three"), (None, "four")]
    assert (last.source, last.message) == ("agent", "Done.")
    assert (read.final_metrics.total_prompt_tokens, read.final_metrics.total_steps) == (7, 5)


def test_a_plain_program_answers_with_its_report(shared, trajectory):
    steps = trajectory(shared.run("echo one; echo two")).steps
    assert steps[0].extra["ai_written"] is False
    assert (steps[-1].source, steps[-1].message) == ("agent", "one\ntwo\n")
    assert len(trajectory(shared.run("false")).steps) == 1


def test_odd_bytes_stay_valid(shared, trajectory):
    steps = trajectory(shared.run(ODD_BYTES, "acp")).steps
    (called,) = [step for step in steps if step.tool_calls]
    assert results(called) == [("look \ufffd", "seen \ufffd \x00")]
    messages = {step.message for step in steps}
    assert messages >= {"odd \ufffd and \x00 end", "not \ufffd utf-8 \x00\r", "stderr \ufffd"}


def test_arguments_that_are_no_plain_object_are_kept_as_text(shared, trajectory, tmp_path):
    given = ["patch", "[1]", '{"a": NaN}', '{"a": "\\udcb2"}', '{"a":' * 199 + "1" + "}" * 199]
    calls = [{"type": "tool_use", "name": "tool", "input": each} for each in given]
    recording = tmp_path / "recording"
    recording.write_text(json.dumps({"message": {"role": "assistant", "content": calls}}))
    card = shared.client.wait(shared.call("tasks.replay", path=recording)["taskId"])
    calls = trajectory(card).steps[1].tool_calls
    assert [call.arguments for call in calls] == [{"input": each} for each in given]


def test_an_unanswered_call_or_an_endless_message_is_not_held_for_ever():
    gatherer, fragment = Gatherer(), Step(StepRole.MESSAGE, "x" * 2**20, fragment=True)
    steps = [Step(StepRole.TOOL_CALL, key="unanswered"), *[fragment] * 10]
    released = [turn for step in steps for turn in gatherer.add(step, 0, 1)]
    assert [len(turn.message) for turn in (*released, *gatherer.close())] == [0, 4, 4, 2]
    assert len(released) == 3
