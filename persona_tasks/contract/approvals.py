"""The shapes of a worker's requests for permission."""

from typing import Annotated

from msgspec import Meta

from persona_tasks.contract.wire import Request, Shape


class Approval(Shape, frozen=True):
    approval_id: Annotated[str, Meta(pattern="^approval-[0-9a-f]{32}$", max_length=41)]
    task_id: str
    title: str
    detail: str  # the tool's whole input
    left_out_chars: int
    expires_at: int


class Attention(Shape, frozen=True, tag_field="kind", tag="approval"):
    approval_id: str
    expires_at: int


class ApprovalList(Shape, frozen=True):
    items: list[Approval]


class Answer(Request, frozen=True):
    approval_id: Annotated[str, Meta(max_length=64)]
    allow: bool


class Answered(Shape, frozen=True):
    approval_id: str
    task_id: str
    allowed: bool
