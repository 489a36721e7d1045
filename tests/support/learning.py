"""A persona at work in a project of its own, so that tests can share a daemon."""

import contextlib
import json
import sqlite3
import uuid

from tests.support.rig import caller

PROCEDURE = {"kind": "procedure", "steps": "Do it.", "invalidatesWhen": "The tool changes."}
ALWAYS = {"load": "always", "why": "It matters.", "generalize": "Everywhere."}


def code(reply):
    return reply.get("code", "").removeprefix("LEARN_")


def ok(reply):
    assert reply.get("status") != "error", reply
    return reply


def cite(card, start=0, end=None):
    where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"], "from": start}
    return where | ({} if end is None else {"to": end})


def quoted_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


class Project:
    """`source` is a completed task whose report the lessons cite."""

    def __init__(self, rig, source=None):
        self.rig = rig
        self.session = uuid.uuid4().hex
        self.folder = rig.workspace / self.session
        self.folder.mkdir()
        self.source = source

    def caller(self, *event_ids, **more):
        return caller(self.session, *event_ids, workspace=str(self.folder)) | more

    def learn(self, action, caller=None, **arguments):
        return self.rig.learn(action, caller or self.caller(), **arguments)

    def goal(self, action, caller=None, **arguments):
        return self.rig.goal(action, caller or self.caller(), **arguments)

    def create(self, prompt, **more):
        return self.rig.tool(self.caller(), action="create", prompt=prompt, **more)

    def delegate(self, prompt, **more):
        return self.rig.client.wait(ok(self.create(prompt, **more))["taskId"])

    def try_propose(self, statement, caller=None, **more):
        fields = {"kind": "diagnosis", "title": "A title", "statement": statement}
        if "evidence" not in more and "signalIds" not in more:
            fields["evidence"] = [cite(self.source)]
        return self.learn("propose", caller, **fields | more)

    def propose(self, statement, caller=None, **more):
        return ok(self.try_propose(statement, caller, **more))["lessonId"]

    def accepted(self, statement, **more):
        lesson_id = self.propose(statement, **more)
        self.rig.call("lessons.accept", lessonIds=[lesson_id])
        return lesson_id

    def revise(self, lesson_id, op, **more):
        return self.learn("revise", lessonId=lesson_id, op=op, **more)

    def lesson(self, lesson_id):
        return self.rig.call("lessons.get", lessonId=lesson_id)

    def recall(self, query, **more):
        lessons = ok(self.learn("recall", query=query, **more))["lessons"]
        return {lesson["lessonId"]: lesson for lesson in lessons}

    def ring(self, task="A step", **more):
        return ok(self.goal("start_ring", task=task, doneWhen="It works.", **more))

    def close(self, ring_id, met=True, **more):
        return self.goal("close_ring", ringId=ring_id, doneWhenMet=met, summary="Done.", **more)

    def hook(self, event, text="", **more):
        where = {"sessionId": self.session, "workspace": str(self.folder)}
        return self.rig.call("hooks.event", where | more, event=event, text=text)

    def signals(self):
        found = self.rig.call("signals.list", limit=200)["items"]
        return [each for each in reversed(found) if each["project"] == str(self.folder)]


def reading(rig):
    """The live catalogue, for what depends on a clock that a test cannot move."""
    return contextlib.closing(sqlite3.connect(f"file:{rig.home.catalogue}?mode=ro", uri=True))
