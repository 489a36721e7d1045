"""Answers an ACP agent's requests for permission, as the owner's settings or the owner say."""

import contextlib
import json
from typing import Any

import anyio
from acp.schema import (
    AllowedOutcome,
    DeniedOutcome,
    PermissionOption,
    RequestPermissionResponse,
    ToolCallUpdate,
)

from persona_tasks.contract import ids
from persona_tasks.contract.approvals import Approval
from persona_tasks.events import acp as frames
from persona_tasks.events import tool_use
from persona_tasks.events.steps import Role, arguments_of, text_of, well_formed
from persona_tasks.hosts import approvals
from persona_tasks.hosts.run import Run

_POLL_SECONDS = 0.1
_REMEMBERED_CALLS = 64
_TITLE_CHARS, _DETAIL_CHARS = 300, 64_000


class Permissions:
    def __init__(self, run: Run) -> None:
        self.is_closed = False
        self.denial_stands = False  # the agent has said nothing since its last request was denied
        self._run = run
        self._calls: dict[str, dict[str, Any]] = {}

    def observe(self, frame: dict[str, Any]) -> None:
        """A request may give only its call's id, so what the call is must be remembered."""
        match frame.get("params"):
            case {"update": {"sessionUpdate": "agent_message_chunk"}}:
                self.denial_stands = False
            case {"update": {"toolCallId": str(key)} as call}:
                self._remember(key, call)
            case {"toolCall": {"toolCallId": str(key)} as call}:
                self._remember(key, call)

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **_: Any
    ) -> RequestPermissionResponse:
        approval, policy = self._describe(tool_call), self._run.spec.worker.permissions
        if policy == "ask":
            allow, why = await self._ask(approval)
        else:
            allow, why = policy == "allow", f'by permissions = "{policy}"'
        verb = "allow" if allow else "reject"
        kinds = (f"{verb}_once", f"{verb}_always")
        choices = [option for kind in kinds for option in options if option.kind == kind]
        self.denial_stands = not (allow and choices)
        answer = "denied" if self.denial_stands else "allowed"
        self._run.spool.notice("permission", f"{approval.title} was {answer} {why}.")
        if self.is_closed or not choices:
            return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        return RequestPermissionResponse(
            outcome=AllowedOutcome(outcome="selected", option_id=choices[0].option_id)
        )

    def _remember(self, key: str, call: dict[str, Any]) -> None:
        told = {name: call[name] for name in ("title", "rawInput", "content") if call.get(name)}
        self._calls[key] = self._calls.pop(key, {}) | told
        if call.get("status") in ("completed", "failed"):
            del self._calls[key]
        if len(self._calls) > _REMEMBERED_CALLS:
            del self._calls[next(iter(self._calls))]

    async def _ask(self, approval: Approval) -> tuple[bool, str]:
        run, approval_id = self._run, approval.approval_id
        try:
            approvals.post(run.folder, approval)
        except OSError:
            return False, "because the disk refused to store the request"
        run.spool.notice("approval", f"{approval.title} waits for the owner ({approval_id}).")
        with anyio.move_on_after(run.spec.worker.approval_timeout_seconds):
            while approvals.is_open(run.folder, approval_id) and not self.is_closed:
                await anyio.sleep(_POLL_SECONDS)
        answer = None
        with contextlib.suppress(OSError):
            answer = approvals.withdraw(run.folder, approval_id)
        if self.is_closed:
            return False, "because the task is ending"
        if answer is None:
            return False, "because the owner did not answer in time"
        return answer, "by the owner"

    def _describe(self, tool_call: ToolCallUpdate) -> Approval:
        call = self._calls.get(tool_call.tool_call_id, {})
        name = text_of(call.get("title")) or tool_call.title or tool_call.tool_call_id
        given = call.get("rawInput", tool_call.raw_input)
        headline, _ = tool_use.describe_call(arguments_of(given))
        title = " ".join((name if headline in name else f"{name}: {headline}").split())
        parts = [json.dumps(given, ensure_ascii=False, indent=2) if given else name]
        for step in frames.update_steps({"toolCallId": "call", "content": call.get("content")}):
            if step.role is Role.CHANGE:
                parts.append(f"{step.name}\n{tool_use.diff(step.before, step.text)}")
        detail = "\n\n".join(parts)
        return Approval(
            approval_id=ids.mint("approval"),
            task_id=self._run.folder.path.name,
            title=well_formed(title if len(title) <= _TITLE_CHARS else f"{title[:_TITLE_CHARS]}…"),
            detail=well_formed(detail[:_DETAIL_CHARS]),
            left_out_chars=max(0, len(detail) - _DETAIL_CHARS),
            expires_at=ids.now() + int(self._run.spec.worker.approval_timeout_seconds * 1000),
        )
