import pytest

from tests.support.rig import ACP_AGENT, WORKERS, caller, refused
from tests.support.scan import files_holding


def test_a_follow_up_keeps_the_context_on_a_copy_and_goes_with_the_first(rig):
    first = rig.delegate("remember('canary'); say('First.')", {"workspace": "/"}, worker="acp")
    rig.kill_daemon()
    after = {"afterTaskId": first["taskId"]}
    second = rig.delegate("remember(' two'); say(recall() + os.getcwd())", **after)
    sibling = rig.delegate("say(recall())", **after)
    silent = rig.delegate("pass", afterTaskId=second["taskId"])
    assert rig.report(second) == f"canary two{rig.home.scratch / first['taskId']}"
    assert (rig.report(sibling), rig.report(first)) == ("canary", "First.")
    assert (silent["resultDocumentId"], silent["afterTaskId"]) == (None, second["taskId"])

    assert rig.forget(first["taskId"])["revokedTaskCount"] == 4
    assert files_holding("canary", rig.folder) == []
    with refused("TASK_SOURCE_REVOKED"):
        rig.delegate("pass", **after)


@pytest.mark.long
def test_a_task_that_cannot_be_continued_says_why(rig):
    forgetful = WORKERS["acp"] | {"command": [*ACP_AGENT, "--forgetful"]}
    sharing = WORKERS["acp"] | {"env": {"HOME": str(rig.folder)}}
    rig.configure({"forgetful": forgetful, "sharing": sharing})
    cases = {
        "has not ended": rig.start("time.sleep(600)", "acp"),
        "no agent": rig.run("true")["taskId"],
        "cannot resume": rig.run("pass", "forgetful")["taskId"],
        "shared folder": rig.run("pass", "sharing")["taskId"],
    }
    for reason, task_id in cases.items():
        with refused("TASK_RESUME_UNAVAILABLE", reason):
            rig.delegate("pass", afterTaskId=task_id)
    rig.configure(resume_days=0)
    rig.stop()
    with refused("TASK_RESUME_UNAVAILABLE", "resume_days"):
        rig.delegate("pass", afterTaskId=rig.run("pass", "acp")["taskId"])


def test_a_follow_up_changes_no_worker_and_widens_no_reach(shared):
    after = {"afterTaskId": shared.run("pass", "acp")["taskId"]}
    with refused("TASK_INVALID"):
        shared.delegate("true", worker="sh", **after)
    with refused("TASK_WORKSPACE"):
        shared.delegate("pass", caller("chat", workspace="/"), **after)
    done = shared.cli("run", "--wait", "--after", after["afterTaskId"], "say(os.getcwd())", cwd="/")
    assert done.stdout.endswith(f"\n{shared.workspace}\n")
