"""Gemini CLI. Its logs have each model call, those of its subagents too, but not its router's."""

import re
from typing import Any

from persona_tasks.capture.formats.gemini import gemini_steps
from persona_tasks.capture.formats.meter import ModelCall
from persona_tasks.capture.formats.steps import text_of
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import StopReason
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.drivers.acp.dialects.logs import Logs
from persona_tasks.runner.presets import gemini
from persona_tasks.runner.run import COMPLETED, CUT_SHORT, Run, failed
from persona_tasks.system.processes import group_of

_IN_BACKGROUND = re.compile(r"Command moved to background \(PID: (\d+)\)")
_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


class Gemini(Dialect):
    agent_name = "gemini-cli"
    needs_terminals = False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # The preset's hook logs why each reply ended, which ACP does not tell.
        self._logs = Logs(run.folder.home, ".gemini/tmp", b'"tokens"', b'"finishReason"')
        self._jobs: dict[int, str] = {}  # by their process groups
        self._finish: str | None = None
        self._may_yolo = gemini.NO_YOLO not in run.spec.environment
        self._earlier_calls = {text_of(event.get("id")) for _, event in self._logs.news()}

    def modes(self, *, is_unattended: bool) -> tuple[str, ...]:
        """Over ACP it would take a mode that its user has forbidden."""
        if not is_unattended:
            return ("default",)
        return ("yolo", "autoEdit") if self._may_yolo else ("autoEdit",)

    def begin_turn(self) -> None:
        self._finish = None

    def is_noise(self, frame: dict[str, Any]) -> bool:
        match frame.get("params"):
            case {"update": {"content": {"text": str(text)}}}:
                return text.startswith("[MODE_UPDATE] ")
        return False

    def observe(self, frame: dict[str, Any]) -> None:
        match frame.get("params"):
            case {"update": {"kind": "execute", "status": "completed"} as call}:
                if found := _IN_BACKGROUND.match(text_of(call.get("content"))):
                    self._jobs[int(found[1][:20])] = text_of(call.get("title")) or "A job"

    def read_logs(self) -> None:
        for path, event in self._logs.news():
            match event:
                case {"finishReason": str(reason)}:
                    self._finish = reason
                case {"id": str(key), "tokens": dict()} if key not in self._earlier_calls:
                    self._add_call(key, event, path)

    def running_job(self) -> str | None:
        if self._jobs:
            groups = set(map(group_of, self.run.workers_processes()))
            self._jobs = {group: title for group, title in self._jobs.items() if group in groups}
        return next(iter(self._jobs.values()), None)

    def judge(self, told: Ending) -> Ending:
        if told == COMPLETED and self._finish == "MAX_TOKENS":
            return CUT_SHORT
        if told == COMPLETED and self._finish in _BLOCKED:
            return failed("The model's reply was blocked.", StopReason.REFUSAL)
        return told

    def _add_call(self, key: str, event: dict[str, Any], path: str) -> None:
        for step in gemini_steps(event):
            if step.usage:
                self.meter.logged[key] = ModelCall(step.name or None, step.usage)
                if step.name and path.rpartition("/")[2].startswith("session-"):  # no subagent's
                    self.meter.model = step.name
