"""Using a real archive directly, without a daemon."""

from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.records import Event, Fingerprint, Receipt
from persona_tasks.contract.terms import Channel, Origin, Provenance
from persona_tasks.home import Home
from persona_tasks.system.redaction import Redactor


def open_archive(folder):
    home = Home(folder)
    home.create()
    return Archive(home)


def new_receipt(prompt, **more):
    task_id = ids.mint("task")
    fields = {
        "task_id": task_id,
        "session_id": ids.mint("session"),
        "request_key": task_id,
        "request_digest": ids.digest(prompt),
        "created_at": ids.now(),
        "origin": Origin.ASSISTANT,
        "provenance": Provenance.NONE,
        "title": "title",
        "worker": "worker",
    }
    return Receipt(**fields | more)


def new_task(archive, prompt="prompt", **more):
    receipt = new_receipt(prompt, **more)
    archive.create(receipt, prompt)
    return archive.task(receipt.task_id)


def append(task, *lines):
    cursor = task.pack.totals.events
    task.append_events([Event(Channel.STDOUT, 1, line, cursor + 1) for line in lines])


def snapshot(task, content, name="file"):
    return task.add_snapshot(name, Fingerprint(len(content), 1, 1, 1), [content], Redactor({}))


def contents(task):
    reader = task.reader()
    return [reader.read(document) for document in reader.documents()]
