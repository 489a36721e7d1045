"""Holds a home folder that has crashed to the journal. Each check gives the broken promises."""

import hashlib
import json
import shutil
import time
import traceback

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from tests.crash.daemons import opened
from tests.crash.journal import outcome_of
from tests.support.scan import files_holding

_SECONDS = 30
_PAGE = {"limit": 200}


def audit_closed(home, journal):
    """Open a home that no daemon has, let its work end, and check everything."""
    try:
        with opened(home) as call:
            return list(audit(call, home, journal, settle=True))
    except TaskError as error:
        return [f"the archive does not open: {error.message.replace(str(home.path), 'HOME')}"]
    except Exception:
        return [traceback.format_exc()]


def audit(call, home, journal, *, settle):
    """With `settle`, first repeat every request and wait until all tasks have ended."""
    promises = journal.promises()
    try:
        cards = _cards(call)
        for task in promises:
            if task.task_id and task.task_id not in cards:
                yield f"{task.name}: its receipt is lost"
        if settle:
            yield from _repeat_requests(call, promises)
            yield from _wait_for_tasks(call)
        yield from _wait_for_cleanup(call)
        yield from _check_tasks(call, home, promises, journal)
        yield from _verify(call)
    except TaskError as error:
        yield f"a call fails: {error.message}"


def remains_of_erased(home, journal):
    """Before any recovery: a forget that reported its cleanup complete has left nothing."""
    for task in journal.promises():
        if task.is_erased:
            yield from _remains(task, home)


def put_back(older_folder, home, journal):
    """Bring back an older catalogue and its packs of forgotten tasks. Returns how many packs."""
    older = Home(older_folder)
    for source, target in zip(older.catalogue_files, home.catalogue_files, strict=True):
        target.unlink(missing_ok=True)
        if source.exists():
            shutil.copy(source, target)
    forgotten = [task for task in journal.promises() if task.is_forgotten]
    returned = [task for task in forgotten if older.pack(task.task_id).exists()]
    for task in returned:
        shutil.copy(older.pack(task.task_id), home.packs)
        assert files_holding(task.secret, home.packs), "the scan cannot see into a pack"
    return len(returned)


def _cards(call):
    page = call("tasks.list", _PAGE)
    assert page["complete"], "the workload has outgrown one page"
    return {card["taskId"]: card for card in page["items"]}


def _repeat_requests(call, promises):
    for task in promises:
        try:
            task_id = call("persona_task.create", task.request, task.caller)["taskId"]
        except TaskError as error:
            if not (task.forget_was_sent and error.code is Code.SOURCE_REVOKED):
                yield f"{task.name}: a repeat of its request fails: {error.message}"
            continue
        if task.task_id not in (None, task_id):
            yield f"{task.name}: a repeat of its request made a second task"
        task.task_id = task.task_id or task_id


def _wait_for_tasks(call):
    for task_id, card in _cards(call).items():
        waiting = {"taskIds": [task_id], "waitSeconds": _SECONDS}
        if card["status"] != "revoked" and call("tasks.wait", waiting)["timedOut"]:
            yield f"{task_id} never ends"


def _wait_for_cleanup(call):
    give_up_at = time.monotonic() + _SECONDS
    while not all(each["localCleanupComplete"] for each in call("forget.receipts", _PAGE)["items"]):
        if time.monotonic() > give_up_at:
            yield "a forget never finishes its cleanup"
            return
        time.sleep(0.01)


def _check_tasks(call, home, promises, journal):
    cards, feed = _cards(call), call("excerpts.list", _PAGE)
    excerpts = {item["recordId"]: item.get("text") for item in feed["items"]}
    listings = json.dumps([cards, feed, call("forget.receipts", _PAGE)])
    # Counted after the cards were read, so that no worker can have run unnoticed before them.
    starts = {task.name: task.starts for task in journal.promises()}
    for task in promises:
        if starts[task.name] > 1:
            yield f"{task.name}: its worker started {starts[task.name]} times"
        if (card := cards.get(task.task_id)) is None:
            continue
        if card["errorCode"] == Code.NOT_STARTED and starts[task.name]:
            yield f"{task.name}: {Code.NOT_STARTED}, but its worker ran"
        # A forget that got no answer may have happened or not, but not by half.
        if task.is_forgotten or (task.forget_was_sent and card["status"] == "revoked"):
            yield from _check_forgotten(call, task, listings)
            yield from _remains(task, home)
        else:
            yield from _check_kept(call, task, card, excerpts)


def _check_kept(call, task, card, excerpts):
    try:
        found = call("tasks.get", {"taskId": task.task_id})["documents"]
    except TaskError as error:
        yield f"{task.name}: it cannot be read: {error.message}"
        return
    # These hashes come from the index. Verify then holds every document's bytes to them.
    hashes = {document["documentId"]: document["sha256"] for document in found}
    if not found or found[0]["sha256"] != _sha256(task.request["prompt"]):
        yield f"{task.name}: its prompt is lost or changed"
    for document_id, sha256 in task.documents.items():
        if hashes.get(document_id) != sha256:
            yield f"{task.name}: acknowledged document {document_id} is lost or changed"
    for record_id, text in task.excerpts.items():
        if excerpts.get(record_id) != text:
            yield f"{task.name}: retained excerpt {record_id} is lost or changed"
    if task.outcome not in (None, outcome_of(card)):
        yield f"{task.name}: it ended as {task.outcome}, and is now {outcome_of(card)}"
    events = [document["sha256"] for document in found if document.get("channel") == "stdout"]
    printed = [_sha256(text) for text in task.output]
    claims_all = card["status"] == "completed" and card["capture"]["complete"]
    if events != (printed if claims_all else printed[: len(events)]):
        yield f"{task.name}: its events are not what its worker printed"


def _check_forgotten(call, task, listings):
    if task.secret in listings:
        yield f"{task.name}: it was forgotten, but a list shows its text"
    reads = [("tasks.get", {}), ("tasks.events", {})]
    reads += [("tasks.readChunk", {"documentId": each}) for each in task.documents]
    for action, arguments in reads:
        try:
            call(action, {"taskId": task.task_id, **arguments})
        except TaskError as error:
            if error.code is Code.SOURCE_REVOKED:
                continue
        yield f"{task.name}: it was forgotten, but {action} does not refuse it as such"


def _remains(task, home):
    for path in files_holding(task.secret, home.path):
        yield f"{task.name}: it was forgotten, but {path.relative_to(home.path)} holds its text"


def _verify(call):
    page = {"nextCursor": None}
    while True:
        page = call("archive.verify", {"cursor": page["nextCursor"]})
        yield from (f"verify finds: {finding['problem']}" for finding in page["findings"])
        if page["nextCursor"] is None:
            return


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()
