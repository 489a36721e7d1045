"""An id that names nothing is refused, never ignored."""

import pytest

from tests.support.learning import code, ok
from tests.support.rig import refused

GOAL, LESSON = "goal-" + "0" * 32, "lesson-" + "0" * 32


@pytest.mark.parametrize("more", [{}, {"brief": True}, {"brief": False}, {"doneWhen": "Done."}])
def test_no_task_starts_for_an_unknown_goal(project, daemon, more):
    before = daemon.statuses().keys()
    with refused("LEARN_NOT_FOUND", GOAL):
        project.create("true", goalId=GOAL, **more)
    assert daemon.statuses().keys() == before
    goal_id = ok(project.goal("open", title="A goal"))["goalId"]
    assert project.delegate("true; exit", goalId=goal_id, **more)["status"] == "completed"


def test_the_tools_refuse_an_id_that_they_cannot_use(project):
    lesson_id, log = project.propose("A claim."), {"kind": "log", "ref": "build.log"}
    replies = [
        project.learn("recall", goalId=GOAL),
        project.learn("recall", goalId=GOAL, index=True),
        project.goal("get", goalId=GOAL, ringId=project.ring()["ringId"]),
        project.revise(lesson_id, "edit", title="New", otherLessonId=LESSON),
        project.try_propose("A claim.", evidence=[log | {"taskId": project.source["taskId"]}]),
    ]
    assert list(map(code, replies)) == [*["NOT_FOUND"] * 3, *["INVALID_ARGUMENT"] * 2]


@pytest.mark.parametrize(
    ("action", "arguments"),
    [
        ("lessons.recall", {"goalId": GOAL}),
        ("rings.list", {"goalId": GOAL}),
        ("candidates.list", {"lessonId": LESSON}),
    ],
)
def test_the_owners_lists_refuse_an_unknown_id(daemon, action, arguments):
    with refused("LEARN_NOT_FOUND", *arguments.values()):
        daemon.call(action, arguments)
