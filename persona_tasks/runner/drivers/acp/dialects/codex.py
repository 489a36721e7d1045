"""Codex, through codex-acp. Its logs have each model call, those of its subagents too."""

from pathlib import Path
from typing import Any

from msgspec import structs

from persona_tasks.capture.formats.meter import ModelCall
from persona_tasks.capture.formats.provider_limits import limit_in, time_ahead
from persona_tasks.capture.formats.steps import text_of
from persona_tasks.capture.formats.usage import model_name, tokens_in
from persona_tasks.contract.records import Ending, ProviderLimit
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.drivers.acp.dialects.logs import Logs
from persona_tasks.runner.run import COMPLETED, CUT_SHORT, Run, at_limit, failed

_CUT = "Incomplete response returned, reason: max_output_tokens"
_MARKS = (b'"token_', b'"turn_context"', b'"task_started"', b'"task_complete"', b'"turn_aborted"')


class Codex(Dialect):
    agent_name = "@agentclientprotocol/codex-acp"
    needs_terminals = False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._logs = Logs(run.folder.home, ".codex/sessions", *_MARKS)
        self._models: dict[str, str | None] = {}  # by the path of each thread's log
        self._working: set[str] = set()  # those paths
        self._commands: dict[str, str] = {}  # the titles of those that run, by their ids
        self._failure: str | None = None  # its words, once a model call has failed
        self._resets_at: int | None = None
        self._earlier_calls: set[str] = set()
        self.read_logs()
        self._earlier_calls, self._working = set(self.meter.logged), set()
        self.meter.logged = {}

    def start_folder(self) -> Path:
        """It would take the place of its databases from the project that it is started in."""
        return self.run.folder.temp

    def modes(self, *, is_unattended: bool) -> tuple[str, ...]:
        if "INITIAL_AGENT_MODE" in self.run.spec.environment:
            return ()
        return super().modes(is_unattended=is_unattended)

    def begin_turn(self) -> None:
        self._failure = None

    def is_noise(self, frame: dict[str, Any]) -> bool:
        """A message without an id is a warning of its own."""
        match frame.get("params"):
            case {"update": {"sessionUpdate": "agent_message_chunk"} as update}:
                return not update.get("messageId")
        return False

    def observe(self, frame: dict[str, Any]) -> None:
        match frame.get("params"):
            case {"update": {"_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}}:
                self._failure = self._failure or ""
            case {"update": {"content": content}} if self._failure == "" and self.is_noise(frame):
                self._failure = text_of(content)
            case {"update": {"toolCallId": str(key), "status": "completed" | "failed"}}:
                self._commands.pop(key, None)
            case {"update": {"toolCallId": str(key), "_meta": {"terminal_info": dict()}} as call}:
                self._commands[key] = text_of(call.get("title")) or "A command"

    def read_logs(self) -> None:
        for path, event in self._logs.news():
            match event.get("type"), event.get("payload"):
                case "turn_context", {"model": name}:
                    self._models[path] = model_name(name)
                case "token_usage_record", {"response_id": str(key), "usage": dict(used)}:
                    if key not in self._earlier_calls and (usage := tokens_in(used)):
                        self.meter.logged.setdefault(key, ModelCall(self._models.get(path), usage))
                case _, {"type": "task_started"}:
                    self._working.add(path)
                case _, {"type": "task_complete" | "turn_aborted"}:
                    self._working.discard(path)
                case _, {"type": "token_count", "rate_limits": dict(limits)}:
                    self._resets_at = _reset_in(limits)

    def running_job(self) -> str | None:
        subagents = (path for path in list(self._working) if str(self.session_id) not in path)
        return next(iter(self._commands.values()), "A subagent" if any(subagents) else None)

    def judge(self, told: Ending) -> Ending:
        """After a failed model call it ends its turn normally."""
        if told != COMPLETED or self._failure is None:
            return told
        if _CUT in self._failure:
            return CUT_SHORT
        if limit := limit_in({"message": self._failure}):
            return at_limit(limit)
        return failed("The worker's model call failed. Read the transcript for why.")

    def with_reset(self, limit: ProviderLimit) -> ProviderLimit:
        return structs.replace(limit, resets_at=limit.resets_at or self._resets_at)


def _reset_in(limits: dict[str, Any]) -> int | None:
    """When the last of the full windows opens again."""
    times = []
    for window in limits.values():
        match window:
            case {"used_percent": int(used) | float(used), "resets_at": at} if used >= 100:
                times.append(time_ahead(at))
    return max(filter(None, times), default=None)
