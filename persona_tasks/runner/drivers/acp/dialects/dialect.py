"""An agent that keeps to ACP. A subclass adds what one agent needs."""

from pathlib import Path
from typing import Any, ClassVar

from persona_tasks.capture.formats.usage import dollars
from persona_tasks.contract.records import Ending, ProviderLimit
from persona_tasks.runner.run import Run

# ACP leaves the names of modes to each agent. These are the usual ones, the best first.
_UNATTENDED = ("bypassPermissions", "yolo", "agent-full-access", "full-access")
_ASKING = ("default",)
_READ_ONLY = ("read-only", "default", "plan")


class Dialect:
    agent_name: ClassVar[str] = ""
    needs_terminals: ClassVar[bool] = True  # a known agent runs its commands itself

    def __init__(self, run: Run) -> None:
        self.run, self.meter = run, run.account.meter
        self.session_id: str | None = None
        self.session_cost_usd = 0.0  # with the earlier tasks of the session
        self._earlier_cost_usd = run.spec.earlier_cost_usd

    def environment(self) -> dict[str, str]:
        """Variables that depend on the run. The worker's own win."""
        return {}

    def start_folder(self) -> Path | None:
        """Where its process starts, if not in the workspace."""
        return None

    def session_meta(self) -> dict[str, Any]:
        return {}

    def modes(self, *, is_unattended: bool) -> tuple[str, ...]:
        """The first of these that it offers is set."""
        if is_unattended:
            return _UNATTENDED
        return _READ_ONLY if self.run.spec.worker.permissions == "deny" else _ASKING

    def begin_turn(self) -> None:
        pass

    def is_noise(self, frame: dict[str, Any]) -> bool:
        """Whether it passes for the model's words, and is not."""
        return False

    def observe(self, frame: dict[str, Any]) -> None:
        """Each frame from the first prompt on."""
        match frame:
            case {"params": {"update": {"cost": {"amount": amount, "currency": "USD"}}}}:
                if total := dollars(amount):
                    if total < self._earlier_cost_usd:  # it has begun to count anew
                        self._earlier_cost_usd = 0
                    self.session_cost_usd = total
                    self.meter.own_cost_usd = total - self._earlier_cost_usd

    def read_logs(self) -> None:
        """Take what is new in its own logs. This runs in a thread."""

    def running_job(self) -> str | None:
        """The title of some work that has outlived its turn."""
        return None

    def finish(self) -> None:
        """It has exited."""

    def judge(self, told: Ending) -> Ending:
        """How its latest turn really ended."""
        return told

    def with_reset(self, limit: ProviderLimit) -> ProviderLimit:
        """The limit, with its reset time if the agent has told that elsewhere."""
        return limit
