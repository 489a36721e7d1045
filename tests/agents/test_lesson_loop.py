"""Real MCP, daemon, DSH and browser. The scripted model acts only on what it is sent."""

import json
import re
import uuid

from playwright.sync_api import expect

from tests.support.browser import logged_in
from tests.support.learning import quoted_lines
from tests.support.model import Model, shell
from tests.support.rig import dsh_worker, eventually, need_dsh
from tests.support.scan import files_holding

CANARY = f"x{uuid.uuid4().hex}"  # only the lesson has it
BUILD = """\
[ "$1" = --offline ] || { echo 'no network: pass --offline' >&2; exit 7; }
echo built | tee built.txt
"""


def decide(conversation):
    said = "\n".join(text for kind, text in conversation if kind == "user")
    results = [text for kind, text in conversation if kind == "result"]
    if "<inputs>" in said:
        note = next(each for each in quoted_lines(said.partition("<inputs>")[2]) if each["quotes"])
        flag = re.search(r"pass (--\w+)", " ".join(note["quotes"]))[1]
        lesson = {
            "inputIds": [note["id"]],
            "kind": "procedure",
            "title": "Build without a network",
            "statement": f"The build has no network here ({CANARY}).",
            "steps": f"Run sh build.sh {flag}",
            "invalidatesWhen": "The machine gets a network.",
        }
        return {"text": json.dumps({"lessons": [lesson]})}
    lessons = quoted_lines(said.partition("<persona-tasks-recall>")[2])
    if not results:
        return shell(lessons[0]["steps"].removeprefix("Run ") if lessons else "sh build.sh")
    if "built" not in results[-1]:
        return {"status": 400}
    return {"text": f"Built, following {lessons[0]['lessonId']}."}


def test_a_mistake_becomes_a_lesson_that_helps_and_is_forgotten_with_its_source(rig, browser):
    need_dsh()
    (rig.workspace / "build.sh").write_text(BUILD)
    with Model(decide) as model:
        workers = {"dsh": dsh_worker(model, rig.folder)}
        learning = {"distiller": "dsh", "distil_at_signals": 1}
        rig.configure(workers, default_worker="dsh", learning=learning)
        with rig.persona() as persona:
            first, lesson_id = from_failure_to_proposal(rig, persona)
            with logged_in(browser, rig) as page:
                page.goto("/inbox")
                page.get_by_role("checkbox", name="Build without a network").check()
                page.get_by_role("button", name="Accept selected").click()
                expect(page.get_by_role("checkbox", name="Build without a network")).to_have_count(
                    0
                )
            assert learn(persona, "get", lessonId=lesson_id)["lifecycle"] == "current"

            model.requests.clear()
            second = build(persona)
            assert any(CANARY in json.dumps(each) for each in model.requests if each.get("tools"))
            assert second["status"] == "completed" and (rig.workspace / "built.txt").exists()
            stats = learn(persona, "get", lessonId=lesson_id)["stats"]
            assert (stats["shown"], stats["adopted"]) == (1, 1)
            asked = persona.result({"taskId": first["taskId"]}, tool="memory_forget")
            assert asked.structured_content["pendingOwner"]
        model.shutdown()

    rig.search("build")  # so that the index is complete before it is scanned
    receipt = rig.forget(first["taskId"])
    assert (receipt["erasedLessonIds"], receipt["localCleanupComplete"]) == ([lesson_id], True)
    assert receipt["exposedTaskIds"] == [second["taskId"]]
    holding = files_holding(CANARY, rig.home.path, rig.workspace)
    assert rig.home.pack(second["taskId"]) in holding
    assert all(second["taskId"] in str(path) for path in holding)
    assert second["taskId"] in rig.forget(first["taskId"], includeExposed=True)["revokedTaskIds"]
    assert files_holding(CANARY, rig.home.path, rig.workspace) == []


def from_failure_to_proposal(rig, persona):
    first = build(persona)
    assert first["status"] == "failed" and "briefingDocumentId" not in first
    (signal,) = rig.call("signals.list")["items"]
    assert (signal["kind"], signal["taskId"]) == ("failure", first["taskId"])

    def proposals():
        return [item for item in learn(persona, "inbox")["items"] if item["type"] == "proposal"]

    (proposal,) = eventually(proposals, 150)
    lesson_id = proposal["lessonId"]
    cited = learn(persona, "get", lessonId=lesson_id)["evidence"][0]
    assert (cited["taskId"], cited["integrity"]) == (first["taskId"], "intact")
    assert (
        "pass --offline"
        in persona.read_all(cited["taskId"], cited["documentId"])[cited["from"] : cited["to"]]
    )
    assert learn(persona, "accept", lessonId=lesson_id)["code"] == "LEARN_OWNER_REQUIRED"
    assert learn(persona, "recall", query="build")["lessons"] == []
    return first, lesson_id


def build(persona):
    created = persona("create", prompt="Build the project.", doneWhen="built.txt exists.")
    return persona.wait(created["taskId"])


def learn(persona, action, **arguments):
    return persona.result({"action": action, **arguments}, tool="persona_learn").structured_content
