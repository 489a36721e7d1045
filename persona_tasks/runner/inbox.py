"""A runner's side of `send`: each message steers the turn, answers a question, or waits."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio

from persona_tasks.contract.activity import Message, Question
from persona_tasks.contract.terms import Delivery
from persona_tasks.runner import messages
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.spool import SpoolWriter

log = logging.getLogger(__name__)

Steer = Callable[
    [str], Awaitable[Delivery]
]  # it returns QUEUED if the agent has not taken the text

_POLL_SECONDS = 0.1
_OUTCOMES = {
    Delivery.STEERED: "steered the running turn",
    Delivery.ANSWERED: "answered the question",
    Delivery.NEXT_TURN: "is the next turn",
    Delivery.UNDELIVERED: "was not delivered, because the task ended first",
    Delivery.UNKNOWN: "may not have reached the worker, which did not confirm it",
}


@dataclass
class _Asking:
    question: Question
    is_answer: Callable[[str], bool]
    settled: anyio.Event = field(default_factory=anyio.Event)
    answer: str | None = None


class Inbox:
    def __init__(self, folder: RunFolder, spool: SpoolWriter) -> None:
        self.deliveries: dict[int, Delivery] = {}
        self.is_open = True
        self.changed = anyio.Event()  # its reader replaces it
        self._folder, self._spool = folder, spool
        self._seen: set[int] = set()
        self._waiting: list[Message] = []
        self._asking: _Asking | None = None
        self._one_question = anyio.Lock()
        self._handing_over = anyio.Lock()  # a turn can end while the agent is being steered

    @property
    def question(self) -> Question | None:
        asking = self._asking
        return asking.question if asking and not asking.settled.is_set() else None

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    async def keep_reading(self, steer: Steer) -> None:
        while self.is_open:
            async with self._handing_over:
                self._read()
                while self._waiting and await self._steer_first(steer):
                    pass
                for message in self._waiting:
                    self._note(message, Delivery.QUEUED)
            await anyio.sleep(_POLL_SECONDS)

    async def refresh(self) -> None:
        """Afterwards `has_waiting` counts every message that has come."""
        async with self._handing_over:
            self._read()

    async def take(self) -> str | None:
        """The next message, which the caller must now give to the agent as a turn."""
        async with self._handing_over:
            if not self._waiting:
                return None
            self._note(message := self._waiting.pop(0), Delivery.NEXT_TURN)
            return message.text

    def close(self) -> None:
        self.is_open = False
        while self._waiting:
            self._note(self._waiting.pop(0), Delivery.UNDELIVERED)
        self.changed.set()

    async def ask(
        self, pose: Callable[[], Question], is_answer: Callable[[str], bool]
    ) -> str | None:
        """Wait for the next message. One that is no answer is delivered like any other."""
        async with self._one_question:
            asking = self._asking = _Asking(pose(), is_answer)
            self.changed.set()
            try:
                while self.is_open and not (self.question is None or asking.question.has_expired()):
                    with anyio.move_on_after(_POLL_SECONDS):
                        await asking.settled.wait()
            finally:
                self._asking = None
                self.changed.set()
        return asking.answer

    def _read(self) -> None:
        try:
            found = messages.posted(self._folder, but=self._seen)
        except OSError:
            log.exception("cannot read the inbox")
            return
        for message in found:
            self._seen.add(message.number)
            asking = self._asking
            if asking and self.question and message.question_id == asking.question.question_id:
                asking.settled.set()
                if asking.is_answer(message.text):
                    asking.answer = message.text
                    self._note(message, Delivery.ANSWERED)
                    continue
            self._waiting.append(message)

    async def _steer_first(self, steer: Steer) -> bool:
        message, delivery = self._waiting[0], Delivery.UNKNOWN
        try:
            delivery = await steer(message.text)
        finally:  # if this is cut short, the agent may have it, so it is never sent again
            if delivery is not Delivery.QUEUED:
                self._note(self._waiting.pop(0), delivery)
        return delivery is not Delivery.QUEUED

    def _note(self, message: Message, delivery: Delivery) -> None:
        if self.deliveries.get(message.number) is not delivery:
            self.deliveries[message.number] = delivery
            self.changed.set()
            if outcome := _OUTCOMES.get(delivery):
                self._spool.notice("message", f"Message {message.number} {outcome}.")
