"""What learning stores. Each record's first field is its id, a node of the provenance graph."""

from typing import Any, Literal

from msgspec import field

from persona_tasks.contract.forgetting import Targets
from persona_tasks.contract.wire import Shape
from persona_tasks.features.learning.contract.requests import Revise
from persona_tasks.features.learning.contract.terms import (
    Alignment,
    Author,
    Belief,
    Cause,
    DistilMode,
    EventType,
    EvidenceKind,
    LessonKind,
    Lifecycle,
    LinkType,
    Load,
    Relation,
    RingState,
    Scope,
    SignalKind,
    SignalOrigin,
    SignalState,
    Stance,
    Target,
    Track,
    Validity,
)


class Evidence(Shape, frozen=True, kw_only=True, omit_defaults=True):
    """An archive citation is a pointer and a hash. It holds none of the text."""

    kind: EvidenceKind
    task_id: str | None = None
    document_id: str | None = None
    start: int | None = field(default=None, name="from")
    end: int | None = field(default=None, name="to")
    ref: str | None = None
    locator: str = ""
    revision: str = ""
    sha256: str | None = None  # None: the daemon could not check the source
    excerpt: str = ""
    stance: Stance | None = None
    relation: Relation = Relation.SUPPORTS
    method: str = ""
    rationale: str = ""


class Cited(Shape, frozen=True):
    evidence_id: str
    lesson_id: str
    at: int
    evidence: Evidence


class Lesson(Shape, frozen=True, kw_only=True):
    lesson_id: str
    version: int = 1
    kind: LessonKind
    title: str
    statement: str
    steps: str = ""
    why: str = ""
    generalize: str = ""
    invalidates_when: str = ""
    context: str = ""
    case_summary: str = ""
    tags: tuple[str, ...] = ()
    track: Track = Track.GENERAL
    load: Load = Load.RELEVANT
    scope: Scope = Scope.GLOBAL
    scope_id: str | None = None  # a project's folder, or a conversation's node
    match: dict[str, str] = {}
    revalidate_on: dict[str, str] = {}
    belief: Belief = Belief.UNASSESSED
    lifecycle: Lifecycle = Lifecycle.PROPOSED
    author: Author
    reviewed_by: Author | None = None
    generated_by: str | None = None
    corrects: str | None = None  # a memory's id, if this is a hint about it
    goal_id: str | None = None
    signal_ids: tuple[str, ...] = ()
    headers: dict[str, Any] = {}  # what an imported file said besides, kept for export
    lost_citations: int = 0
    created_at: int
    accepted_at: int | None = None
    last_validated_at: int | None = None


class Link(Shape, frozen=True):
    lesson_id: str
    link: LinkType
    other_lesson_id: str


class LessonEvent(Shape, frozen=True, kw_only=True):
    event_id: str
    lesson_id: str
    type: EventType
    at: int
    actor: Author
    conversation: str | None = None
    reason: str = ""
    before: dict[str, Any] = {}
    after: dict[str, Any] = {}


class Change(Shape, frozen=True, kw_only=True):
    """A revision of an accepted lesson, waiting for the owner."""

    change_id: str
    lesson_id: str
    revision: Revise
    scope_id: str | None = None  # where the revision's `scope` is
    evidence: tuple[Evidence, ...] = ()
    author: Author
    created_at: int
    is_rejected: bool = False  # it is kept, so that the owner can take that back


class Use(Shape, frozen=True):
    lesson_id: str
    user: str  # a ring, a conversation's node, or one anonymous call
    version: int
    shown_at: int | None = None
    adopted_at: int | None = None
    followed: bool | None = None
    shadow: bool = False  # it would have been shown


class Goal(Shape, frozen=True):
    goal_id: str
    title: str
    created_at: int
    closed_at: int | None = None


class Reflection(Shape, frozen=True, kw_only=True):
    reflection_id: str
    goal_id: str
    summary: str
    worked: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    plan_gaps: tuple[str, ...] = ()
    good_criteria: tuple[str, ...] = ()
    poor_criteria: tuple[str, ...] = ()
    do_differently: tuple[str, ...] = ()
    created_at: int


class Result(Shape, frozen=True):
    done_when_met: bool
    summary: str
    findings: tuple[str, ...]
    risks: tuple[str, ...]
    evidence: tuple[Evidence, ...]


class Review(Shape, frozen=True):
    alignment: Alignment
    assumption_broke: bool
    affects_future: bool
    next_focus: str


class Ring(Shape, frozen=True, kw_only=True):
    ring_id: str
    goal_id: str | None = None
    task_id: str | None = None
    task: str
    done_when: str
    track: Track = Track.GENERAL
    assumption: str = ""
    reason: str = ""
    critical: bool = False
    project: str | None = None
    state: RingState
    result: Result | None = None
    review: Review | None = None
    validity: Validity = Validity.UNKNOWN
    created_at: int
    closed_at: int | None = None
    distilled_at: int | None = None


class Triage(Shape, frozen=True):
    target: Target | None
    score: float
    rationale: str
    policy: str


class Investigation(Shape, frozen=True):
    cause: Cause
    behaviour: str
    version_used: str
    fix_source: Literal["user", "inference"]
    lesson_id: str | None


class Signal(Shape, frozen=True, kw_only=True):
    signal_id: str
    kind: SignalKind
    origin: SignalOrigin
    summary: str
    detail: str = ""  # the agent's, on a signal that a rule caught
    evidence: tuple[Evidence, ...]
    target_hint: Target | None = None
    task_id: str | None = None
    ring_id: str | None = None
    conversation: str | None = None
    project: str | None = None
    lessons_in_play: dict[str, int] = {}  # each with the version that was shown
    records_in_play: tuple[str, ...] = ()
    state: SignalState = SignalState.OPEN
    triage: Triage | None = None
    taken_back: bool = False  # it had been used when the verdict that raised it changed
    owner_agrees: bool | None = None
    investigation: Investigation | None = None
    created_at: int


class Distillation(Shape, frozen=True, kw_only=True):
    """One run of the owner's chosen worker. It holds ids and our own words only."""

    task_id: str
    mode: DistilMode
    input_ids: tuple[str, ...]
    created_at: int
    finished_at: int | None = None
    failed: bool = False
    lesson_ids: tuple[str, ...] = ()
    change_ids: tuple[str, ...] = ()
    conflicts: tuple[tuple[str, str], ...] = ()
    problems: tuple[str, ...] = ()


class ForgetRequest(Shape, frozen=True):
    """The persona's wish to forget something that would take an accepted lesson with it."""

    request_id: str
    targets: Targets
    created_at: int
