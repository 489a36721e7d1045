"""Follows DSH's own session log, which alone tells when all of its work has ended."""

import logging
import time
from pathlib import Path
from typing import Any

import zstandard

from persona_tasks.capture.formats.dsh import LOG_VERSION, dsh_steps
from persona_tasks.capture.formats.provider_limits import limit_in
from persona_tasks.capture.formats.steps import parse_object
from persona_tasks.contract import ids
from persona_tasks.contract.records import ProviderLimit
from persona_tasks.contract.terms import Channel
from persona_tasks.runner.run import Run
from persona_tasks.runner.spool import LineSplitter
from persona_tasks.system.paths import real

log = logging.getLogger(__name__)

_READ_BYTES = 16 * 1024
# A job that ends while DSH is idle starts a turn at once, unless the model had killed the job.
_WAKE_UP_SECONDS = 3


class FollowedLog:
    def __init__(self, run: Run, dsh_home: Path) -> None:
        self.problem: str | None = None
        self.last_reason: str | None = None
        self.limit: ProviderLimit | None = None  # the one that its last turn failed at
        self.last_ending_seq: int | None = None
        self._run = run
        self._sessions = dsh_home / "sessions"
        self._offset = 0
        self._stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
        self._splitter = LineSplitter(run.spool)
        self._is_corrupt = False
        self._in_turn = False
        self._jobs: set[str] = set()
        self._inbox = 0
        self._turn_due = False
        self._last_event_at = 0.0
        if (session_id := run.spec.resumed_session_id) and (path := self._path(session_id)):
            self._offset = path.stat().st_size  # the earlier task has archived that part

    @property
    def was_found(self) -> bool:
        return self._offset > 0

    @property
    def is_settled(self) -> bool:
        return self.is_between_turns and not self._jobs

    @property
    def is_between_turns(self) -> bool:
        if self.last_reason is None or self._in_turn:
            return False
        more_may_come = self._turn_due or self._inbox > 0
        return not more_may_come or time.monotonic() - self._last_event_at > _WAKE_UP_SECONDS

    def read(self, session_id: str) -> None:
        """Spool whatever DSH has flushed since the last call."""
        path = self._path(session_id)
        if path is None or self._is_corrupt:
            return
        try:
            with path.open("rb") as file:
                file.seek(self._offset)
                while frames := file.read(_READ_BYTES):
                    self._offset += len(frames)
                    if data := self._stream.decompress(frames):
                        self._take(data)
        except (OSError, zstandard.ZstdError):
            log.exception("cannot read DSH's session log")
            self._is_corrupt = True
            self.problem = "DSH's session log could not be read."

    def finish(self) -> None:
        self._take(b"")

    def _path(self, session_id: str) -> Path | None:
        logs = self._sessions.glob("*/*/session.v*.jsonl.zstd")
        own = (path for path in logs if path.parent.name == session_id)
        return next(filter(self._is_workers_own, own), None)

    def _is_workers_own(self, path: Path) -> bool:
        """The runner is outside the sandbox, and must not follow a link to what is hidden there."""
        plan = self._run.spec.sandbox
        is_in_home = real(path).is_relative_to(real(self._run.folder.home))
        return path.is_file() and (is_in_home or plan is None or plan.shows(real(path)))

    def _take(self, data: bytes) -> None:
        for line in self._splitter.feed(data):
            seq = self._run.spool.add(Channel.NATIVE, line)
            event = parse_object(line) or {}
            self._track(event)
            if event.get("type") == "turn/end":
                self.last_ending_seq = seq
            # The messages came over ACP already.
            self._run.account.add((step for step in dsh_steps(event) if step.usage), seq)
        self._run.spool.flush()

    def _track(self, event: dict[str, Any]) -> None:
        self._last_event_at = time.monotonic()
        self._run.monitor.note_event()
        match event:
            case {"type": "session"} if event.get("version") != LOG_VERSION:
                self.problem = (
                    f"DSH's session log is not in format {LOG_VERSION}. "
                    "Install the DSH release that the `dsh` extra names."
                )
            case {"type": "turn/start"}:
                self._in_turn, self._turn_due = True, False
            case {"type": "turn/end", "data": {"reason": {"kind": str(kind)} as reason}}:
                self._in_turn, self.last_reason = False, kind
                self.limit = _limit_in(reason.get("error"))
            case {"type": "job/registered", "data": {"jobId": str(job)}}:
                self._jobs.add(job)
            case {"type": "job/settled", "data": {"jobId": str(job)}}:
                self._jobs.discard(job)
                self._turn_due |= not self._in_turn
            case {"type": "agent/inbox/spliced", "data": {"inserted": list(inserted)} as data}:
                removed = data.get("removedCount")
                self._inbox += len(inserted) - (removed if isinstance(removed, int) else 0)


def _limit_in(error: object) -> ProviderLimit | None:
    if not isinstance(error, dict):
        return None
    wait = error.get("providerRetryAfterMs")
    data = {"resetsAt": ids.now() + wait} if isinstance(wait, int | float) else None
    words = f"{error.get('code')} {error.get('message')}"
    return limit_in({"code": error.get("status"), "message": words, "data": data})
