"""The action that archives a recorded session."""

import os

from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import Created
from persona_tasks.contract.requests import NewTask, Title, WaitSeconds
from persona_tasks.contract.terms import Origin
from persona_tasks.contract.wire import PathText, Request
from persona_tasks.runner import recording
from persona_tasks.settings import Settings
from persona_tasks.system.redaction import Redactor
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.actions.work import place
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.intake import Order
from persona_tasks.tasks.scheduler import Scheduler

actions = Actions()


class Replay(Request, frozen=True):
    path: PathText
    title: Title | None = None
    wait_seconds: WaitSeconds = 0


@actions.add(socket="tasks.replay")
async def replay(
    settings: Settings, archive: Archive, scheduler: Scheduler, cards: Cards, request: Replay
) -> Created:
    """Archive a recorded transcript as a task."""
    if not os.path.isabs(request.path):
        raise TaskError(Code.INVALID, "Give the recording's absolute path.")
    name = os.path.basename(request.path)
    redactor = Redactor(settings.secrets(archive.home))
    title = request.title or await run_sync(recording.title_of, request.path, redactor)
    task = NewTask(f"Replay {name}", title, wait_seconds=request.wait_seconds)
    return await place(Order(task, Caller(), Origin.REPLAY, request.path), scheduler, cards, Call())
