"""What a runner tells of a task while it runs, and how that asks for attention."""

from typing import Annotated, Self

from msgspec import Meta, structs

from persona_tasks.contract import ids
from persona_tasks.contract.approvals import AwaitedApproval
from persona_tasks.contract.records import ModelName, Usage
from persona_tasks.contract.terms import Delivery
from persona_tasks.contract.wire import Id, Shape

MOST_QUESTION_CHARS = 2000
MOST_MESSAGES = 100  # for one task
MOST_MODELS = 200


class PlanProgress(Shape, frozen=True):
    done: int
    total: int


class Progress(Shape, frozen=True, omit_defaults=True):
    last_event_at: int
    tool_call: Annotated[str, Meta(max_length=200)] | None = None  # the title of one that runs
    plan: PlanProgress | None = None


class Question(Shape, frozen=True, tag_field="kind", tag="question"):
    question_id: Id
    question: Annotated[str, Meta(max_length=MOST_QUESTION_CHARS)]  # with any choices
    expires_at: int

    def has_expired(self) -> bool:
        return ids.now() >= self.expires_at


class Stall(Shape, frozen=True, tag_field="kind", tag="stalled"):
    since: int


Attention = AwaitedApproval | Question | Stall


def id_of(attention: Attention) -> str:
    """The same for as long as it is about the same thing."""
    if isinstance(attention, Stall):
        return f"stall-{attention.since}"
    return attention.question_id if isinstance(attention, Question) else attention.approval_id


class Message(Shape, frozen=True):
    """What `send` has for a runner."""

    number: int  # from 1, within its task
    text: str
    question_id: str | None = None  # the question that was open when it was sent


class Activity(Shape, frozen=True, omit_defaults=True):
    progress: Progress | None = None
    question: Question | None = None
    stall: Stall | None = None
    model: ModelName | None = None
    offered_models: Annotated[tuple[ModelName, ...], Meta(max_length=MOST_MODELS)] = ()
    usage: Usage | None = None
    max_cost_usd: float | None = None
    deliveries: dict[int, Delivery] = {}  # of the messages that it has seen, by their numbers
    takes_messages: bool = True  # once false, it looks at no further one

    def without_attention(self) -> Self:
        return structs.replace(self, question=None, stall=None)

    @property
    def needs_more_time(self) -> bool:
        """Whether it may rightly outlive its time limit: it waits, or has a turn to come."""
        return self.question is not None or Delivery.QUEUED in self.deliveries.values()
