"""What the owner is shown of a request, and what the agent is told of their answer."""

import pytest

from tests.support.rig import WORKERS, eventually


def asked(rig, task_id):
    def own():
        return [each for each in rig.call("approvals.list")["items"] if each["taskId"] == task_id]

    (request,) = eventually(own)
    return request


def test_the_owner_sees_all_that_a_request_says(shared):
    lines = "".join(f"line {number}\n" for number in range(300))
    call = {
        "kind": "delete",
        "locations": [{"path": "/srv/data"}, {"path": "/srv/index.py", "line": 7}],
        "content": [
            {"type": "content", "content": {"type": "text", "text": "Removes every backup."}},
            {
                "type": "content",
                "content": {"type": "resource_link", "uri": "s3://old", "name": "b"},
            },
            {"type": "diff", "path": "/srv/cron", "oldText": "daily\n", "newText": lines},
        ],
        "_meta": {"reason": "Outside the sandbox."},
    }
    task_id = shared.start(f"say(ask('Shell', **{call!r}))", "acp")
    request = asked(shared, task_id)
    command, page = shared.cli("approvals").stdout, shared.http().get(f"/tasks/{task_id}").text
    shared.call("tasks.cancel", taskId=task_id)
    assert request["title"] == "Shell: /srv/data, /srv/index.py:7"
    told = ("delete", "/srv/index.py:7", "every backup.", "s3://old", "-daily", "the sandbox.")
    for shown in (request["detail"], command, page):
        assert [words for words in (*told, "+line 299") if words not in shown] == []


def test_a_request_that_only_names_its_call_shows_what_was_told_before(shared):
    prompt = """
update('tool_call', toolCallId='c', title='Move', kind='move')
update('tool_call_update', toolCallId='c', locations=[{'path': '/etc/hosts'}])
options = [{'optionId': 'yes', 'name': 'Yes', 'kind': 'allow_once'}]
params = {'sessionId': 's', 'toolCall': {'toolCallId': 'c'}, 'options': options}
send(id=1, method='session/request_permission', params=params | {'_meta': {'options': 'Why not'}})
say(answer())
"""
    task_id = shared.start(prompt, "acp")
    request = asked(shared, task_id)
    shared.call("approvals.answer", approvalId=request["approvalId"], allow=True)
    assert all(words in request["detail"] for words in ("Kind: move", "/etc/hosts", "Why not"))
    assert shared.report(shared.client.wait(task_id)) == "yes"


@pytest.mark.parametrize(
    ("flag", "kinds", "sent"),
    [
        ("--allow", ["allow_always", "reject_once"], "reject_once"),
        ("--allow", ["allow_always"], "None"),
        ("--deny", ["allow_once", "reject_always"], "None"),
    ],
)
def test_one_answer_never_becomes_a_standing_one(shared, flag, kinds, sent):
    task_id = shared.start(f"say(str(ask('rm', kinds={kinds})))", "acp")
    approval_id = asked(shared, task_id)["approvalId"]
    page = shared.http().get(f"/tasks/{task_id}").text
    said = shared.cli("approvals", flag, approval_id).stdout
    card = shared.client.wait(task_id)
    assert shared.report(card) == sent
    assert said.startswith("Denied.")
    for shown in (said, page, shared.transcript(card)):
        assert ("only once" in shown) is (flag == "--allow")
    assert ("Allow once" in page) is ("allow_once" in kinds)


def test_settings_that_allow_each_request_give_no_standing_grant(rig):
    rig.configure({"acp": WORKERS["acp"] | {"permissions": "allow"}})
    card = rig.run("say(ask('rm', kinds=['allow_always', 'reject_once']))", "acp")
    assert rig.report(card) == "reject_once"


def test_a_withdrawn_request_needs_no_attention_and_fails_nothing(shared):
    prompt = """
request('rm'); wait_for('never-mind'); withdraw('rm')
wait_for('finish'); say(str(json.loads(sys.stdin.readline())['error']['code']))
"""
    task_id = shared.start(prompt, "acp")
    asked(shared, task_id)
    (shared.workspace / "never-mind").touch()
    eventually(lambda: "attention" not in shared.card(task_id))
    (shared.workspace / "finish").touch()
    card = shared.client.wait(task_id)
    assert (card["status"], shared.report(card)) == ("completed", "-32800")
    assert "withdrawn by the worker" in shared.transcript(card)


def test_a_request_that_the_agent_leaves_open_is_no_denial(shared):
    task_id = shared.start("request('rm'); wait_for('leave'); say('Not needed.')", "acp")
    asked(shared, task_id)
    (shared.workspace / "leave").touch()
    eventually(lambda: shared.card(task_id)["status"] != "running")
    card = shared.card(task_id)
    assert (card["status"], shared.report(card)) == ("completed", "Not needed.")
