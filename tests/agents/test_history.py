"""The history that each real agent writes, imported. The model is scripted."""

import json
import os
from pathlib import Path

import pytest

from tests.agents.test_parents import claude, codex, opencode, run
from tests.support import agents
from tests.support.history import imported, outcomes
from tests.support.parents import account, replies, scripted, task
from tests.support.scan import files_holding

pytestmark = pytest.mark.timeout(900)  # the first run installs the agents

CANARY = "canary7f3a90"
QUESTION = "Where is the lighthouse key?"


def gemini(model, user):
    command = [agents.program("gemini"), "--yolo", "--model", "gemini-2.5-pro", "--prompt"]
    trusting = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SANDBOX": "false"}
    variables = agents.gemini_environment(model, user) | trusting
    agents.amend(
        user / ".gemini/settings.json", security={"auth": {"selectedType": "gemini-api-key"}}
    )
    return command, variables


def delegating(conversation):
    match replies(conversation):
        case []:
            return task("create", prompt=f"echo {CANARY}", waitSeconds=30)
        case [card]:
            return task("read", taskId=card["taskId"], documentId=card["resultDocumentId"])
    return {"text": "Under the mat."}


def shell_user(conversation):
    """`connect` does not know Gemini CLI, which can still use the command."""
    if any(kind == "result" for kind, _ in conversation):
        return {"text": "Under the mat."}
    return {"tool": "run_shell_command", "args": {"command": f"persona-tasks run 'echo {CANARY}'"}}


@pytest.mark.parametrize("host", [claude, codex, opencode, gemini])
def test_its_session_is_imported_without_the_text_of_its_delegation(rig, host):
    environment = account(rig.folder)
    with scripted(shell_user if host is gemini else delegating) as model:
        command, variables = host(model, user := Path(environment["HOME"]))
        environment |= variables
        if host is not gemini:
            rig.cli("connect", host.__name__, env=environment)
        done = run(rig, environment, *command, QUESTION)
        assert "Under the mat." in done.stdout, done.stderr
    assert files_holding(CANARY, user)
    if task_ids := list(rig.statuses()):
        rig.forget(*task_ids)
    done = json.loads(rig.cli("import", "--yes", "--json", env=environment).stdout)
    assert outcomes(done) == {"imported": 1}, done
    (card,) = imported(rig).values()
    assert (card["worker"], card["status"]) == (host.__name__, "completed")
    assert (card["workspace"], rig.report(card)) == (os.fspath(rig.workspace), "Under the mat.")
    calls = 2 if host is gemini else 3
    assert (card["usage"]["inputTokens"], card["usage"]["outputTokens"]) == (
        100 * calls,
        20 * calls,
    )
    assert [hit["speaker"] for hit in rig.search("lighthouse")] == ["person"]
    assert files_holding(CANARY, rig.home.path) == []
