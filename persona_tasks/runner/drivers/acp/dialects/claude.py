"""Claude Code, through claude-agent-acp.

Its own messages, which the adapter passes on when asked, tell of its background jobs and give the
session's totals. Between those, its log has each model call.
"""

import time
from typing import Any

from msgspec import structs

from persona_tasks.capture.formats.meter import ModelCall
from persona_tasks.capture.formats.provider_limits import time_ahead
from persona_tasks.capture.formats.steps import text_of
from persona_tasks.capture.formats.usage import dollars, model_name, tokens_in
from persona_tasks.contract.records import Ending, ProviderLimit, TokenUsage
from persona_tasks.contract.terms import LimitKind
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.drivers.acp.dialects.logs import Logs
from persona_tasks.runner.run import COMPLETED, CUT_SHORT, Run, at_limit, failed, over_cap

_WANTED = [
    {"type": "result"},
    {"type": "rate_limit_event"},
    {"type": "system", "subtype": "api_retry"},
    {"type": "system", "subtype": "session_state_changed"},
    {"type": "system", "subtype": "background_tasks_changed"},
]
# These would go on after the task, leave its folder, or wait for a person to approve a plan.
_WITHHELD = ["ScheduleWakeup", "CronCreate", "RemoteTrigger", "EnterWorktree", "EnterPlanMode"]
_READING_TOOLS = ["Read", "Glob", "Grep", "WebFetch", "WebSearch", "AskUserQuestion", "Skill"]
_WAKE_UP_SECONDS = 3  # a job's end starts a turn at once, unless the model had stopped the job
_KEY_ATTEMPTS = 3  # its helper may give it a new key; it would try for three minutes
_NOTHING = ModelCall(None, TokenUsage(0, 0))


class Claude(Dialect):
    agent_name = "@agentclientprotocol/claude-agent-acp"
    needs_terminals = False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._logs = Logs(run.folder.home, ".claude/projects", b'"usage"', b'"cost-state"')
        self._earlier_calls: set[str] = set()
        self._earlier_totals: dict[str, ModelCall] = {}
        self._jobs: list[str] = []
        self._is_working = False
        self._turn_due_by = 0.0
        self._result: dict[str, Any] = {}
        self._resets_at: int | None = None
        for path, event in self._logs.news():
            match event:
                case {"message": {"id": str(key)}}:
                    self._earlier_calls.add(key)
                case {"type": "cost-state", "modelUsage": dict(totals)}:  # a resume restores it
                    if path.endswith(f"{run.spec.resumed_session_id}.jsonl"):
                        self._earlier_totals = _totals_in(totals)

    def environment(self) -> dict[str, str]:
        return {"CLAUDE_CODE_TMPDIR": self.run.spec.environment["TMPDIR"]}

    def session_meta(self) -> dict[str, Any]:
        spec, options = self.run.spec, dict[str, Any](disallowedTools=_WITHHELD)
        if spec.max_cost_usd:
            options["maxBudgetUsd"] = spec.max_cost_usd
        if spec.worker.permissions == "deny" and spec.sandbox is None:
            options["tools"] = _READING_TOOLS  # the user's rules may allow the others
        return {"claudeCode": {"emitRawSDKMessages": _WANTED, "options": options}}

    def modes(self, *, is_unattended: bool) -> tuple[str, ...]:
        """An organisation can forbid the first."""
        return ("bypassPermissions", "acceptEdits") if is_unattended else ("default",)

    def begin_turn(self) -> None:
        self._result = {}

    def observe(self, frame: dict[str, Any]) -> None:
        match frame.get("params"):
            case {"update": {"_meta": {"_claude/model": name}}}:
                self.meter.model = model_name(name) or self.meter.model
            case {"message": {"type": "result"} as result}:
                self._result = result
                self._take_totals(result.get("modelUsage"))
            case {"message": {"subtype": "session_state_changed", "state": state}}:
                self._is_working, self._turn_due_by = state != "idle", 0
            case {"message": {"subtype": "background_tasks_changed", "tasks": list(tasks)}}:
                if len(tasks) < len(self._jobs):
                    self._turn_due_by = time.monotonic() + _WAKE_UP_SECONDS
                jobs = (each for each in tasks if isinstance(each, dict))
                self._jobs = [text_of(job.get("description")) or "A job" for job in jobs]
            case {"message": {"subtype": "api_retry", "error_status": 401, "attempt": int(count)}}:
                self.run.monitor.is_key_refused |= count >= _KEY_ATTEMPTS
            case {"message": {"rate_limit_info": {"status": "rejected", "resetsAt": at}}}:
                self._resets_at = time_ahead(at)

    def read_logs(self) -> None:
        for _, event in self._logs.news():
            match event:
                case {
                    "type": "assistant",
                    "message": {"id": str(key), "usage": dict(used)} as said,
                }:
                    model, usage = model_name(said.get("model")), tokens_in(used)
                    if model and usage and key not in self._earlier_calls:
                        self.meter.logged[key] = ModelCall(model, usage)

    def running_job(self) -> str | None:
        is_busy = self._is_working or time.monotonic() < self._turn_due_by
        return next(iter(self._jobs), "Its turn" if is_busy else None)

    def judge(self, told: Ending) -> Ending:
        """A turn that a job's end has started gets no reply over ACP."""
        match self._result:
            case {"subtype": "error_max_budget_usd"}:
                return over_cap(self.run)
            case {"stop_reason": "max_tokens"}:
                return CUT_SHORT
            case {"is_error": True, "result": str(text)} if "output token maximum" in text:
                return CUT_SHORT
            case {"is_error": True, "api_error_status": 429} if told == COMPLETED:
                return at_limit(ProviderLimit(LimitKind.RATE))
            case {"is_error": True} if told == COMPLETED:
                return failed("The worker's last turn failed. Read the transcript for why.")
        return told

    def with_reset(self, limit: ProviderLimit) -> ProviderLimit:
        return structs.replace(limit, resets_at=limit.resets_at or self._resets_at)

    def _take_totals(self, given: object) -> None:
        totals = _totals_in(given if isinstance(given, dict) else {})
        own = (_less(call, self._earlier_totals.get(key, _NOTHING)) for key, call in totals.items())
        self.meter.own_totals = [call for call in own if call.tokens] or self.meter.own_totals


def _totals_in(by_model: dict[str, Any]) -> dict[str, ModelCall]:
    return {
        name: ModelCall(model_name(name), usage, dollars(told.get("costUSD")), is_sum=True)
        for name, told in by_model.items()
        if isinstance(told, dict) and (usage := tokens_in(told))
    }


def _less(total: ModelCall, earlier: ModelCall) -> ModelCall:
    pairs = zip(structs.astuple(total.usage), structs.astuple(earlier.usage), strict=True)
    counts = [now - before for now, before in pairs]
    if min(counts) < 0:  # it has begun to count anew
        return total
    cost = total.cost_usd and max(0, total.cost_usd - (earlier.cost_usd or 0))
    return structs.replace(total, usage=TokenUsage(*counts), cost_usd=cost)
