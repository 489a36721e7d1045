"""`apply` and `discard` for a remote task: its machine is asked at its next sync, and answers."""

from dataclasses import dataclass, field

import anyio

from persona_tasks.archive.pack.layout import Claimed
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.remote.contract import PatchAnswer, PatchErrand
from persona_tasks.runner.patches.applying import Application

_TAKEN_SECONDS, _DONE_SECONDS = 20, 300


@dataclass
class _Request:
    machine_id: str
    errand: PatchErrand
    waiting: anyio.CancelScope
    is_taken: bool = False
    answer: PatchAnswer | None = None
    answered: anyio.Event = field(default_factory=anyio.Event)


class PatchRequests:
    def __init__(self) -> None:
        self._open: dict[str, _Request] = {}

    async def ask(self, claimed: Claimed, application: Application | None) -> None:
        """Without an application, the machine removes the task's copy."""
        errand = PatchErrand(ids.mint("errand"), claimed.task_id, application)
        with anyio.move_on_after(_TAKEN_SECONDS) as waiting:
            request = self._open[errand.errand_id] = _Request(claimed.machine_id, errand, waiting)
            try:
                await request.answered.wait()
            finally:
                del self._open[errand.errand_id]
        if request.answer is None:
            raise TaskError(
                Code.HOST_UNAVAILABLE,
                f"{claimed.machine_name} did not answer. Try again when it is back: a repeat is "
                "harmless.",
            )
        if request.answer.code:
            raise TaskError(request.answer.code, request.answer.problem)

    def take(self, machine_id: str) -> list[PatchErrand]:
        due = [e for e in self._open.values() if e.machine_id == machine_id and not e.is_taken]
        for request in due:
            request.is_taken = True
            request.waiting.deadline = anyio.current_time() + _DONE_SECONDS
        return [request.errand for request in due]

    def receive(self, machine_id: str, answer: PatchAnswer) -> None:
        request = self._open.get(answer.errand_id)
        if request is None or request.machine_id != machine_id:
            raise TaskError(Code.FORBIDDEN, "Nobody waits for that answer from this machine.")
        request.answer = answer
        request.answered.set()
