"""A person's account on this machine, and a scripted persona that works in any agent host."""

import contextlib
import json
import os
import shutil

from persona_tasks.archive.provenance import conversation_node
from tests.support.model import Model

# 30,000 characters in which no line repeats, so that a lost or doubled page shows.
LINES = (f"第{n:04}行：这是报告里的一句话，一个字也不能丢失。\n" for n in range(1500))
REPORT = "".join(LINES)[:30_000]

RULE = "Never deploy on a Friday."
EXCERPT = "The lighthouse key hangs in the boathouse."
CORRECTION = "No, that's wrong. I told you not to do that."
PROPOSAL = {
    "tool": "persona_learn",
    "args": {
        "action": "propose",
        "kind": "decision",
        "title": "Ports",
        "statement": "Use port 8080.",
        "evidence": [{"kind": "user_statement", "ref": "today", "excerpt": "Take 8080."}],
    },
}


def account(folder):
    """The variables of a user with a fresh home, whose PATH leads to no agent."""
    (programs := folder / "user/bin").mkdir(parents=True)
    for name in ("bash", "bwrap", "cat", "env", "mkdir", "node", "sh", "sleep", "true", "uname"):
        if found := shutil.which(name):
            os.symlink(found, programs / name)
    return {"HOME": str(folder / "user"), "PATH": str(programs), "LANG": "C.UTF-8"}


def teach(rig):
    """Stores a lesson that always loads, and retains an excerpt. Returns the excerpt's id."""
    reasons = {"why": "Nobody is there to repair it.", "generalize": "Any risky change."}
    lesson = {"kind": "constraint", "title": "Fridays", "statement": RULE, "load": "always"}
    rig.call("lessons.add", lesson | reasons)
    return rig.retain(rig.run(f"echo {EXCERPT}", title="Taught"))["recordId"]


def signals_in(rig, session_id):
    signals = rig.call("signals.list")["items"]
    return [
        each["kind"] for each in signals if each["conversation"] == conversation_node(session_id)
    ]


def task(action, **arguments):
    return {"tool": "persona_task", "args": {"action": action, **arguments}}


def replies(conversation):
    """The tools' JSON replies as the model got them. Some hosts put a preamble first."""
    texts = [text for kind, text in conversation if kind == "result"]
    return [json.JSONDecoder().raw_decode(text, text.index("{"))[0] for text in texts]


@contextlib.contextmanager
def scripted(decide):
    """A model whose own failure ends the turn, and the test, instead of hanging the agent."""
    failures = []

    def guarded(conversation):
        try:
            return decide(conversation)
        except Exception as error:
            failures.append((error, conversation[-1]))
            return {"text": "The script failed."}

    with Model(guarded) as model:
        try:
            yield model
        finally:
            model.shutdown()
            assert not failures, failures


class Reader:
    """Creates a task, waits for it, and reads its report to the end."""

    def __init__(self, rig, seconds=0):
        (rig.workspace / "report.txt").write_text(REPORT, "utf-8")
        self.prompt = f"sleep {seconds}; cat report.txt"
        self.replies = []

    def __call__(self, conversation):
        self.replies = replies(conversation)
        if not self.replies:
            return task("create", prompt=self.prompt)
        task_id, last = self.replies[0]["taskId"], self.replies[-1]
        if last.get("items"):
            document_id, offset = last["items"][0]["resultDocumentId"], 0
        elif "text" not in last:
            return task("wait", taskIds=[task_id], waitSeconds=50)
        elif last["complete"]:
            return {"text": "I have read it all."}
        else:
            document_id, offset = last["documentId"], last["nextOffset"]
        return task("read", taskId=task_id, documentId=document_id, offset=offset, maxChars=8000)

    @property
    def text(self):
        return "".join(reply.get("text", "") for reply in self.replies)
