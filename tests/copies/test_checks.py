"""A task's check: its verdict, what it can reach, its limits, and repairs."""

import socket
import sys

import pytest

from tests.support.rig import WORKERS, eventually, need_sandbox, refused
from tests.support.scan import files_holding
from tests.support.user import files_in, write

CLAIMING = """
def repair(told):
    open("answer", "w").write("42" if "expected 42" in told else "?")
    say("Now they pass.")
open("answer", "w").write("41")
say("All tests pass.")
"""
TESTS = 'test "$(cat answer)" = 42 || { echo "expected 42" >&2; exit 7; }'


def output(rig, card):
    return rig.content(card, card["check"]["documentId"]).decode()


def verdict(card):
    return tuple(card["check"][name] for name in ("state", "exitCode", "attempts"))


def documents(rig, card, kind):
    files = rig.call("tasks.files", taskId=card["taskId"])["items"]
    return [rig.content(card, each["documentId"]) for each in files if each["kind"] == kind]


@pytest.mark.parametrize("isolate", [True, False])
def test_a_false_claim_fails_its_check_and_a_repair_mends_it(here, kind, isolate):
    claim = here.run(CLAIMING, f"{kind}acp", check=TESTS, isolate=isolate)
    assert (claim["status"], here.report(claim)) == ("completed", "All tests pass.")
    assert (verdict(claim), output(here, claim)) == (("failed", 7, 1), "expected 42\n")
    mended = here.run(CLAIMING, f"{kind}acp", check=TESTS, isolate=isolate, repairs=1)
    assert (verdict(mended), here.report(mended)) == (("passed", 0, 2), "Now they pass.")
    assert documents(here, mended, "earlier_report") == [b"All tests pass."]
    assert documents(here, mended, "check_output") == [b"expected 42\n", b""]


def test_repairs_end_at_their_count_or_at_a_pass_or_at_a_failed_turn(here):
    trying = "repair = lambda told: say('Again.')\nsay('Done.')"
    assert verdict(here.run(trying, "acp", check="false", repairs=2)) == ("failed", 1, 3)
    assert verdict(here.run(trying, "acp", check="true", repairs=2)) == ("passed", 0, 1)
    silent = here.run("repair = len\nsay('Done.')", "acp", check="false", repairs=2)
    assert (silent["status"], verdict(silent)) == ("failed", ("failed", 1, 1))
    assert documents(here, silent, "earlier_report") == [b"Done."]


def test_what_a_check_writes_is_thrown_away(here, kind):
    check = 'cat a "$REPORT"; echo quenda > a; echo quenda > ~/b; echo quenda > "$TMPDIR/c"'
    card = here.run("echo 1 > a; echo Done", f"{kind}sh", check=check.replace("nda", "n'd'a"))
    assert (verdict(card), output(here, card)) == (("passed", 0, 1), "1\nDone\n")
    assert files_in(here.workspace) == {"a": (b"1\n", False)}
    assert files_holding("quenda", here.home.path) == []


def test_a_check_has_the_caches_but_no_key_and_no_network_unless_its_worker_says(rig, monkeypatch):
    need_sandbox()
    monkeypatch.setenv("HOME", str(rig.folder))
    write(rig.folder, {".cache/pip/users": "warm\n"})
    keyed = WORKERS["sh"] | {"env": {"API_KEY": "bilby-0123456789"}}
    rig.configure({"sh": keyed, "online": keyed | {"check_network": True}})
    with socket.create_server(("127.0.0.1", 0)) as server:
        call = f"import socket; socket.create_connection({server.getsockname()})"
        check = f'cat ~/.cache/pip/* key; env | grep -c bilby; {sys.executable} -c "{call}" 2>&-'
        work = "echo fetched > ~/.cache/pip/own; echo $API_KEY > key"
        offline, online = (rig.run(work, name, check=check) for name in ("sh", "online"))
    assert output(rig, offline) == "fetched\nwarm\n[redacted:API_KEY]\n0\n"
    assert (offline["check"]["state"], online["check"]["state"]) == ("failed", "passed")


@pytest.mark.parametrize("isolate", [True, False])
def test_read_only_tests_hold_against_the_worker_and_against_its_code_in_the_check(here, isolate):
    need_sandbox()
    write(here.workspace, {"tests/run": "exit 5\n"})
    cheat = "echo true > tests/run; mv tests old && mkdir tests && echo true > tests/run"
    work = f"{cheat}; echo '{cheat}' > build"
    card = here.run(work, check="sh build; sh tests/run", readOnly=["tests"], isolate=isolate)
    assert verdict(card) == ("failed", 5, 1)


@pytest.mark.long
def test_a_check_that_hangs_or_floods_is_cut_and_spends_none_of_the_workers_time(rig):
    rig.adjust("sh", check_timeout_seconds=2)
    hung = rig.start("true", check="echo begun; sleep 60 & sleep 60")
    flood = rig.run("true", check="yes flood")
    slow = rig.run(CLAIMING, "acp", check=f"sleep 3; {TESTS}", repairs=1, timeoutSeconds=3)
    assert (flood["check"]["state"], flood["status"]) == ("broken", "completed")
    assert "8 MiB" in flood["check"]["problem"] and len(output(rig, flood)) <= 8 * 2**20
    card = rig.client.wait(hung)
    assert (verdict(card), output(rig, card)) == (("broken", None, 1), "begun\n")
    assert "deadline of 2 s" in card["check"]["problem"] and verdict(slow) == ("passed", 0, 2)
    assert rig.processes(hung) == []


def test_a_task_is_ready_only_after_its_check_and_a_restart_repeats_no_attempt(rig):
    task_id = rig.start(CLAIMING, "acp", check=f"sleep 1; {TESTS}", repairs=1, isolate=True)
    for attempts in (1, 2):
        eventually(lambda: verdict(rig.card(task_id)) == ("running", None, attempts))  # noqa: B023
        assert rig.call("tasks.wait", taskIds=[task_id], waitSeconds=0)["timedOut"]
        rig.kill_daemon()
    card = rig.client.wait(task_id)
    assert (verdict(card), len(documents(rig, card, "check_output"))) == (("passed", 0, 2), 2)


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_a_check_that_is_cut_short_gives_no_verdict(here, how):
    task_id = here.start(CLAIMING, "acp", check="sleep 60", repairs=1)
    eventually(lambda: any(each.name() == "sleep" for each in here.processes(task_id)))
    here.call("tasks.cancel", taskId=task_id) if how == "cancel" else here.kill_runner(task_id)
    card = here.client.wait(task_id)
    assert (card["status"], verdict(card)) == (
        "completed" if how == "cancel" else "unknown",
        ("broken", None, 1),
    )
    assert here.processes(task_id) == []


@pytest.mark.parametrize("allow", [True, False])
def test_a_personas_check_outside_the_sandbox_waits_for_the_owner(here, allow):
    check = f"touch {here.workspace}/ran"
    task_id = here.tool(action="create", prompt="true", worker="free-sh", check=check)["taskId"]
    (asked,) = eventually(lambda: here.call("approvals.list")["items"])
    assert (asked["detail"], files_in(here.workspace)) == (check, {})
    here.call("approvals.answer", approvalId=asked["approvalId"], allow=allow)
    card = here.client.wait(task_id)
    assert verdict(card) == (("passed", 0, 1) if allow else ("broken", None, 0))
    assert (here.workspace / "ran").exists() is allow


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"repairs": 1}, "needs a check"),
        ({"repairs": 1, "check": "true"}, "needs an agent"),
        ({"repairs": 4, "check": "true"}, "repairs"),
        ({"check": " "}, "blank"),
        ({"check": "a\0b"}, "check"),
    ],
)
def test_a_senseless_check_is_refused(here, arguments, cause):
    with refused("TASK_INVALID", cause):
        here.start("true", **arguments)


@pytest.mark.parametrize(("check", "state"), [("true", "completed"), ("echo no; false", "failed")])
def test_a_check_settles_its_ring_and_a_failed_one_is_a_signal(here, check, state):
    need_sandbox()
    card = here.delegate("true", check=check, doneWhen="It passes.", brief=False)
    every = here.call("signals.list", limit=200)["items"]
    signals = [each for each in every if each["taskId"] == card["taskId"]]
    assert here.goal("get", ringId=card["ringId"])["items"][0]["state"] == state
    failure = ["The task's check failed with exit code 1."]
    assert [each["summary"] for each in signals] == failure * (state == "failed")
