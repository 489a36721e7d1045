"""Answers an ACP agent's requests for permission, as the owner's settings or the owner say."""

from typing import Any

import anyio
from acp.schema import AllowedOutcome, DeniedOutcome, PermissionOption, RequestPermissionResponse

from persona_tasks.capture.formats.steps import well_formed
from persona_tasks.contract import ids
from persona_tasks.contract.approvals import Approval
from persona_tasks.runner.approvals import Decision
from persona_tasks.runner.asking import ask_owner
from persona_tasks.runner.drivers.acp import request_text
from persona_tasks.runner.run import Run
from persona_tasks.system.redaction import Redactor

_REMEMBERED_CALLS = 64
_TITLE_CHARS, _DETAIL_CHARS = 300, 64_000
_NOT_ONCE = "because the worker offers no way to allow it only once"


class Permissions:
    def __init__(self, run: Run) -> None:
        self.is_closed = False
        self.denial_stands = False  # the agent has said nothing since its last request was denied
        self._run = run
        self._allowed_for_task: set[str] = set()
        self._calls: dict[str, dict[str, Any]] = {}

    def observe(self, frame: dict[str, Any]) -> None:
        """A request may give only its call's id, so what the call is must be remembered."""
        match frame.get("params"):
            case {"update": {"sessionUpdate": "agent_message_chunk"}}:
                self.denial_stands = False
            case {"update": {"toolCallId": str(key)} as call}:
                self._remember(key, call)
            case {"toolCall": {"toolCallId": str(key)} as call}:
                params = frame["params"]
                whole = self._remember(key, call) | _told({"request._meta": params.get("_meta")})
                # The SDK drops what it cannot validate, but passes `_meta` on as keywords.
                params["_meta"] = {"call": whole}

    async def request_permission(
        self, options: list[PermissionOption], call: dict[str, Any], **_: Any
    ) -> RequestPermissionResponse:
        """The SDK cancels this when the agent withdraws the request."""
        # A standing grant or refusal would be more than the owner chose, and may outlast the task.
        grant = next((each for each in options if each.kind == "allow_once"), None)
        refusal = next((each for each in options if each.kind == "reject_once"), None)
        allow = await self.decide(call, can_allow=grant is not None)
        return _response(None if self.is_closed else grant if allow else refusal)

    async def decide(self, call: dict[str, Any], *, can_allow: bool) -> bool:
        approval, gist = self._describe(call, can_allow=can_allow), request_text.gist_of(call)
        policy = self._run.spec.worker.permissions
        if gist in self._allowed_for_task:
            allow, why = True, "by the owner's answer for the rest of the task"
        elif policy == "ask":
            decision, why = await self._ask(approval)
            allow = decision is not Decision.DENIED
            if decision is Decision.ALLOWED_FOR_TASK and can_allow:
                self._allowed_for_task.add(gist)
        else:
            allow, why = policy == "allow", f'by permissions = "{policy}"'
        if self.is_closed:
            self._tell(approval, "was dropped because the task is ending")
            return False
        if allow and not can_allow:
            allow, why = False, _NOT_ONCE
        self.denial_stands = not allow
        self._tell(approval, f"was {'allowed' if allow else 'denied'} {why}")
        return allow

    def _remember(self, key: str, call: dict[str, Any]) -> dict[str, Any]:
        whole = self._calls.pop(key, {}) | _told(call)
        if call.get("status") not in ("completed", "failed"):
            self._calls[key] = whole
        if len(self._calls) > _REMEMBERED_CALLS:
            del self._calls[next(iter(self._calls))]
        return whole

    async def _ask(self, approval: Approval) -> tuple[Decision, str]:
        try:
            return await ask_owner(self._run, approval, lambda: self.is_closed)
        except anyio.get_cancelled_exc_class():
            if not self.is_closed:
                self._tell(approval, "was withdrawn by the worker")
            raise

    def _tell(self, approval: Approval, outcome: str) -> None:
        self._run.spool.notice("permission", f"{approval.title} {outcome}.")

    def _describe(self, call: dict[str, Any], *, can_allow: bool) -> Approval:
        call = Redactor(self._run.spec.secrets).within(call)
        title = request_text.title_of(call)
        detail = request_text.detail_of(call) or title
        return Approval(
            approval_id=ids.mint("approval"),
            task_id=self._run.folder.path.name,
            title=well_formed(title if len(title) <= _TITLE_CHARS else f"{title[:_TITLE_CHARS]}…"),
            detail=well_formed(detail[:_DETAIL_CHARS]),
            left_out_chars=max(0, len(detail) - _DETAIL_CHARS),
            expires_at=ids.now() + int(self._run.spec.worker.approval_timeout_seconds * 1000),
            can_allow=can_allow,
        )


def _told(fields: dict[str, Any]) -> dict[str, Any]:
    """An empty field says nothing, and leaves what was told before."""
    return {name: value for name, value in fields.items() if value}


def _response(option: PermissionOption | None) -> RequestPermissionResponse:
    if option is None:
        return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
    return RequestPermissionResponse(
        outcome=AllowedOutcome(outcome="selected", option_id=option.option_id)
    )
