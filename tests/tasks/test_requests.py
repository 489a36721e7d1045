"""When two calls are one request, and what a client does when an answer does not come."""

import contextlib
import os
import signal
import socket
import threading
import uuid

import pytest

from persona_tasks.connection import Connection
from tests.support.rig import caller, ref, refused

WAITING = "sleep 600"


@pytest.mark.parametrize(
    "other",
    [
        {"critical": True},
        {"doneWhen": "the tests pass"},
        {"goalId": "goal-1"},
        {"track": "debug"},
        {"brief": True},
        {"title": "Another"},
    ],
    ids=lambda other: next(iter(other)),
)
def test_the_same_call_with_another_argument_is_a_conflict(shared, other):
    call = caller("chat")
    first = shared.tool(call, action="create", prompt="true")
    with refused("TASK_REQUEST_CONFLICT", first["taskId"]):
        shared.tool(call, action="create", prompt="true", **other)
    again = shared.tool(call, action="create", prompt="true", waitSeconds=1, critical=False)
    assert (again["taskId"], again["duplicate"]) == (first["taskId"], True)


def test_the_same_prompt_from_another_source_is_another_task(rig):
    def create(**source):
        return rig.tool(source, action="create", prompt=WAITING)["taskId"]

    monday, friday = create(sessionId="monday"), create(sessionId="friday")
    later = create(sessionId="monday", sourceRefs=[ref("monday", "2")])
    assert len({monday, friday, later}) == 3
    assert create(sessionId="monday") == monday
    whole = {"sourceSessionId": "friday", "wholeConversation": True}
    assert rig.forget(sourceRefs=[whole])["revokedTaskIds"] == [friday]


def test_a_critical_request_is_no_repeat_of_a_plain_one_in_flight(rig):
    plain = rig.tool(action="create", prompt=WAITING)
    assert rig.tool(action="create", prompt=WAITING, critical=True)["taskId"] != plain["taskId"]


@contextlib.contextmanager
def losing_the_first_answer(rig):
    """The daemon gets the next call and performs it, but its answer never arrives."""
    rig.statuses()
    path = rig.home.socket()
    hidden, relay = path.with_suffix(".real"), socket.socket(socket.AF_UNIX)
    relay.bind(str(path.with_suffix(".relay")))
    relay.listen()
    os.link(path, hidden)
    path.with_suffix(".relay").rename(path)

    def lose():
        with relay.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(str(hidden))
            hidden.rename(path)
            while b"daemon.callRules" in (request := receive(client)):
                daemon.sendall(request)
                client.sendall(receive(daemon))
            daemon.sendall(request)
            daemon.recv(1)

    def receive(source):
        message = b""
        while b"\r\n\r\n" not in message or not message.endswith(b"}"):
            message += source.recv(65_536)
        return message

    losing = threading.Thread(target=lose)
    losing.start()
    with relay, contextlib.closing(Connection(rig.home)) as connection:
        yield connection
    losing.join()


def test_a_call_without_a_key_is_not_sent_again(shared):
    name = uuid.uuid4().hex
    with (
        losing_the_first_answer(shared) as connection,
        refused("TASK_HOST_UNAVAILABLE", "may or may not"),
    ):
        connection.call("tokens.create", {"role": "owner", "name": name})
    assert [each["name"] for each in shared.call("tokens.list")["items"]].count(name) == 1


def test_a_tool_call_is_sent_again_and_acts_once(shared):
    before = shared.statuses()
    with losing_the_first_answer(shared) as connection:
        create = {"action": "create", "prompt": "true", "waitSeconds": 30}
        card = connection.call_tool("persona_task", create, {})["result"]
    assert shared.statuses().keys() - before.keys() == {card["taskId"]}


def test_a_call_to_a_daemon_that_hangs_ends(shared, monkeypatch):
    pid = shared.daemon_pid
    monkeypatch.setattr("persona_tasks.connection.ANSWER_SECONDS", 0.2)
    os.kill(pid, signal.SIGSTOP)
    try:
        with refused("TASK_HOST_UNAVAILABLE", "did not answer"):
            shared.statuses()
    finally:
        os.kill(pid, signal.SIGCONT)
