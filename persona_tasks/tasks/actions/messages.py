"""The action that sends a running task a further message."""

from functools import partial

from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids, replies, requests
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Author, Delivery, Status
from persona_tasks.settings import Settings
from persona_tasks.tasks import messages
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.choice import refuse_foreign
from persona_tasks.tasks.hooks import personas_caller
from persona_tasks.tasks.scheduler import Scheduler

_CONFIRM_SECONDS = 10
_FAILURES = {
    Delivery.UNDELIVERED: f"The message was not delivered in time. {messages.ENDED_ADVICE}.",
    Delivery.UNKNOWN: "The message may not have reached the worker. Read the task's transcript.",
}

actions = Actions()


@actions.add(tool="persona_task.send", request=requests.Send, repeatable=True)
@actions.add(owner="tasks.send", request=requests.OwnerSend)
async def send(
    settings: Settings,
    archive: Archive,
    scheduler: Scheduler,
    cards: Cards,
    call: Call,
    request: requests.Send,
) -> replies.Sent:
    """Steer a task, or answer its worker's question.

    The card's `messages` tells what became of one that is `queued`.
    """
    task_id, tracker = request.task_id, scheduler.tracker
    await tracker.row(task_id)
    task, caller = archive.task(task_id), Caller()
    if call.is_persona:
        caller = await run_sync(personas_caller, scheduler.hooks, call)
    key = caller.request_key
    if isinstance(request, requests.OwnerSend) and request.request_id:
        key = ids.digest("owner", request.request_id)

    def store() -> tuple[int, bool]:
        if number := messages.find(task, key, request.prompt):
            return number, True
        if problem := cards.obstacle_to_messages(task_id):
            raise TaskError(Code.NOT_DELIVERED, problem)
        if call.is_persona and not task.receipt.queue:
            refuse_foreign(task.receipt.workspace, caller.workspace, settings, archive.home)
        question = tracker.activity(task_id).question
        stored = partial(messages.store, archive, task, request.prompt, caller, request_key=key)
        author = Author.PERSONA if call.is_persona else Author.OWNER
        question_id = question.question_id if question else None
        return stored(author=author, question_id=question_id, redactions=call.redactions), False

    def delivery() -> Delivery:
        return messages.delivery_of(number, task.pack.notes, tracker.activity(task_id))

    def is_confirmed() -> bool:
        is_seen = (
            number in tracker.activity(task_id).deliveries or delivery() is not Delivery.QUEUED
        )
        return is_seen or archive.row(task_id).status is Status.QUEUED

    async with scheduler.sending:
        number, duplicate = await run_sync(store)
    scheduler.wake(task_id)
    await tracker.wait(is_confirmed, _CONFIRM_SECONDS)
    outcome, notes = await run_sync(lambda: (delivery(), task.pack.notes))
    if outcome in _FAILURES:
        raise TaskError(Code.NOT_DELIVERED, _FAILURES[outcome])
    return replies.Sent(
        task_id,
        ids.document_id(task_id, (notes.messages or {})[number].ordinal),
        "steered" if outcome in (Delivery.STEERED, Delivery.ANSWERED) else "queued",
        answered=outcome is Delivery.ANSWERED,
        duplicate=duplicate,
    )
