"""Watches a run for the daemon: its progress, its silence and its cost so far."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

import anyio
from anyio.to_thread import run_sync

from persona_tasks.capture.formats import tool_use
from persona_tasks.capture.formats.account import Account
from persona_tasks.capture.formats.meter import Reading
from persona_tasks.capture.formats.steps import well_formed
from persona_tasks.contract import ids
from persona_tasks.contract.activity import Activity, Progress, Stall
from persona_tasks.runner import approvals, messages
from persona_tasks.runner.folder import RunFolder, Spec
from persona_tasks.runner.inbox import Inbox
from persona_tasks.runner.worker import Worker
from persona_tasks.system.redaction import Redactor

log = logging.getLogger(__name__)

_PUBLISH_SECONDS, _METER_SECONDS = 0.2, 0.4
_PATIENCE_WITH_TOOLS = 3  # times `idle_seconds`
_TITLE_CHARS = 120


class Monitor:
    def __init__(self, spec: Spec[Worker], folder: RunFolder, account: Account, inbox: Inbox):
        self.reading = Reading()
        self.offered_models: tuple[str, ...] = ()
        self.awaited_job: str | None = None  # the title of one that outlives the agent's turn
        self.read_logs: Callable[[], object] = lambda: None  # a driver's; it runs in a thread
        self._spec, self._folder, self._account, self._inbox = spec, folder, account, inbox
        self._last_event_at = ids.now()
        self._quiet_since = time.monotonic()
        self.is_key_refused = False  # and the agent would only go on trying it
        self._stall: Stall | None = None
        self._is_excused = False
        self._published: Activity | None = None
        self._metering = anyio.Lock()

    @property
    def is_over_cap(self) -> bool:
        cap = self._spec.max_cost_usd
        return cap is not None and self.reading.known_cost_usd >= cap

    @property
    def waits_for_person(self) -> bool:
        """That spends none of the deadline, and is no stall."""
        return self._inbox.question is not None or approvals.is_waiting(self._folder)

    def note_event(self) -> None:
        self._last_event_at, self._quiet_since = ids.now(), time.monotonic()

    @contextlib.contextmanager
    def excusing_silence(self) -> Iterator[None]:
        self._is_excused = True
        try:
            yield
        finally:
            self._is_excused, self._quiet_since = False, time.monotonic()

    async def keep_publishing(self) -> None:
        while True:
            self._inbox.changed = anyio.Event()
            self.publish()
            with anyio.move_on_after(_PUBLISH_SECONDS):
                await self._inbox.changed.wait()

    async def keep_metering(self) -> None:
        while True:
            await anyio.sleep(_METER_SECONDS)
            await self.meter()

    async def meter(self) -> None:
        def read() -> Reading:
            self.read_logs()
            return self._account.meter.read()

        async with self._metering:
            reading = await run_sync(read)
        if reading != self.reading:  # a subagent may show no other sign of life
            self.reading, self._quiet_since = reading, time.monotonic()

    def publish(self) -> None:
        title = self._running_title()
        activity = Activity(
            progress=Progress(self._last_event_at, title, self._account.under_way.plan),
            question=self._inbox.question,
            stall=self._judge_silence(has_tool=title is not None),
            model=self._account.meter.model,
            offered_models=self.offered_models,
            usage=self.reading.total,
            max_cost_usd=self._spec.max_cost_usd,
            deliveries=dict(self._inbox.deliveries),
            takes_messages=self._inbox.is_open,
        )
        if activity != self._published:
            with contextlib.suppress(OSError):  # on a full disk the work goes on, and this retries
                messages.write_activity(self._folder, activity)
                self._published = activity

    def _running_title(self) -> str | None:
        call = self._account.under_way.call
        redactor = Redactor(self._spec.secrets)
        if call:
            title = tool_use.title_of(redactor.text(call.name), redactor.text(call.text))
        else:
            title = redactor.text(self.awaited_job or "")
        return well_formed(title[:_TITLE_CHARS]) if call or title else None

    def _judge_silence(self, *, has_tool: bool) -> Stall | None:
        if self._is_excused or self.waits_for_person:
            self._quiet_since = time.monotonic()
        patience = self._spec.worker.idle_seconds * (_PATIENCE_WITH_TOOLS if has_tool else 1)
        quiet_seconds = time.monotonic() - self._quiet_since
        if quiet_seconds <= patience:
            self._stall = None
        elif self._stall is None:
            self._stall = Stall(ids.now() - int(quiet_seconds * 1000))
        return self._stall
