"""What an agent is doing now, as its steps tell: the tool calls that run, and its plan."""

from persona_tasks.capture.formats import tool_use
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.contract.activity import PlanProgress

_REMEMBERED_CALLS = 64


class UnderWay:
    def __init__(self) -> None:
        self.plan: PlanProgress | None = None
        self._calls: dict[str, Step] = {}

    @property
    def call(self) -> Step | None:
        """The latest of those that run."""
        return next(reversed(self._calls.values()), None)

    def add(self, step: Step) -> None:
        self.plan = step.plan or self.plan
        if step.role is StepRole.TOOL_CALL and step.key:
            self.plan = tool_use.plan_in(step) or self.plan
            if not step.retells or step.key in self._calls:
                self._calls[step.key] = step
            if len(self._calls) > _REMEMBERED_CALLS:
                del self._calls[next(iter(self._calls))]
        elif step.role is StepRole.TOOL_RESULT and not step.fragment:
            self._calls.pop(step.key or "", None)
        elif step.role is StepRole.ENDING:
            self._calls.clear()
