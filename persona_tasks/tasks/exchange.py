"""What passes between a supervisor and its runner beside events: messages, activity, approvals."""

import contextlib

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.task import TaskArchive
from persona_tasks.contract.activity import Activity, id_of
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.terms import Origin, Status
from persona_tasks.runner import messages as files
from persona_tasks.system import jobs
from persona_tasks.tasks import messages, models
from persona_tasks.tasks.surroundings import Surroundings


class Exchange:
    def __init__(self, row: TaskRow, task: TaskArchive, around: Surroundings) -> None:
        self._row, self._task, self._around = row, task, around
        self._posted = 0  # how many of its messages

    async def post_messages(self) -> None:
        if self._posted < self._task.message_count:
            with jobs.attempt(f"passing on a message to {self._row.task_id}"):
                await run_sync(self._post)

    async def show(self, *, is_moot: bool) -> Activity:
        """`is_moot`: nobody need answer what it asks."""
        await self._show_approvals(is_moot=is_moot)
        around, row = self._around, self._row
        known, found = around.tracker.activity(row.task_id), around.runners.activity(row.task_id)
        if is_moot:
            found = found.without_attention()
        around.tracker.show_activity(row.task_id, found)
        if found.usage and found.usage != known.usage and row.origin is not Origin.REPLAY:
            around.holds.note_running(row.task_id, found.usage)
        for news in {found.question, found.stall} - {known.question, known.stall}:
            if news:
                await around.tracker.tell_of_attention(row.task_id, Status.RUNNING, id_of(news))
        if found.offered_models and found.offered_models != known.offered_models:
            with jobs.attempt("noting the models that a worker offers"):
                told = (around.archive.catalogue, row.worker, found.offered_models)
                await run_sync(models.note_offered, *told)
        return found

    async def _show_approvals(self, *, is_moot: bool) -> None:
        tracker, task_id = self._around.tracker, self._row.task_id
        known = tracker.approvals(task_id)
        found = [] if is_moot else self._around.runners.approvals(task_id, known)
        tracker.show_approvals(task_id, found)
        for approval in found:
            if approval not in known:
                await tracker.tell_of_attention(task_id, Status.RUNNING, approval.approval_id)

    def _post(self) -> None:
        folder = self._around.runners.folder(self._row.task_id)
        while self._posted < self._task.message_count:
            with contextlib.suppress(TaskError):  # a damaged one ends as undelivered
                files.post(folder, messages.for_runner(self._task, self._posted + 1))
            self._posted += 1
