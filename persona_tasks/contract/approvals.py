"""The shapes of a worker's requests for permission."""

from typing import Annotated

from msgspec import Meta

from persona_tasks.contract import ids
from persona_tasks.contract.wire import Request, Shape


class Approval(Shape, frozen=True):
    approval_id: Annotated[str, Meta(pattern="^approval-[0-9a-f]{32}$", max_length=41)]
    task_id: str
    title: str
    detail: str  # all that the worker told of the call
    left_out_chars: int
    expires_at: int
    can_allow: bool = True  # false if the worker offers no grant for this one call

    def has_expired(self) -> bool:
        return ids.now() >= self.expires_at


class AwaitedApproval(Shape, frozen=True, tag_field="kind", tag="approval"):
    approval_id: str
    expires_at: int


class ApprovalList(Shape, frozen=True):
    items: list[Approval]


class Answer(Request, frozen=True):
    approval_id: Annotated[str, Meta(max_length=64)]
    allow: bool
    rest_of_task: bool = False  # also allow each repeat of this request


class Answered(Shape, frozen=True):
    approval_id: str
    task_id: str
    allowed: bool
    rest_of_task: bool = False
