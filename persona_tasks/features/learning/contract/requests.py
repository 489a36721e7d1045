"""The arguments of learning's actions."""

from typing import Annotated, Literal

from msgspec import Meta, field

from persona_tasks.contract.arguments import about
from persona_tasks.contract.wire import (
    Count,
    DocumentId,
    HostId,
    Id,
    Line,
    PathText,
    Request,
    Said,
    TaskId,
)
from persona_tasks.features.learning.contract.terms import (
    Alignment,
    Belief,
    Cause,
    DistilMode,
    EvidenceKind,
    LessonKind,
    Lifecycle,
    LinkType,
    Load,
    Operation,
    Relation,
    Scope,
    SignalKind,
    SignalState,
    Stance,
    Target,
    Track,
    Validity,
)

MAX_PROSE_CHARS = 64_000

Ids = Annotated[tuple[Id, ...], Meta(max_length=1000)]
Word = Annotated[str, Meta(min_length=1, max_length=64)]
Note = Annotated[str, Meta(max_length=1000)]
Notes = Annotated[tuple[Annotated[str, Meta(max_length=500)], ...], Meta(max_length=10)]
Prose = Annotated[str, Meta(max_length=MAX_PROSE_CHARS)]
Conditions = Annotated[dict[Word, Line], Meta(max_length=16)]
Query = Annotated[str, Meta(max_length=2000)]
Cursor = Annotated[str, Meta(pattern=r"^[0-9]{1,15}$", max_length=15)]


_UNLISTED = about(schema=False)  # not worth its characters in a tool's schema


class CreateArguments(Request, frozen=True):
    """What learning adds to `create` and `run`."""

    done_when: Annotated[
        Said | None, about("What counts as done. Opens a ring.", metavar="TEXT")
    ] = None
    brief: Annotated[bool | None, about("Tell the worker lessons. Agents are told by default.")] = (
        None
    )
    goal_id: Annotated[Id | None, about(metavar="ID", option_help="The goal of its ring.")] = None
    track: Annotated[Track, about(option_help="The playbook to recall from.")] = Track.GENERAL


class Citation(Request, frozen=True, omit_defaults=True):
    """A range of an archived document, or with `kind` and `ref` a source elsewhere."""

    task_id: TaskId | None = None
    document_id: DocumentId | None = None
    start: Count | None = field(default=None, name="from")
    end: Count | None = field(default=None, name="to")
    kind: EvidenceKind = EvidenceKind.ARCHIVE
    ref: PathText | None = None
    locator: Annotated[Line, _UNLISTED] = ""
    revision: Annotated[Line, _UNLISTED] = ""
    excerpt: Note = ""
    stance: Annotated[Stance | None, _UNLISTED] = None
    relation: Relation | None = None
    method: Annotated[Line, _UNLISTED] = ""
    rationale: Annotated[Note, _UNLISTED] = ""


Citations = Annotated[tuple[Citation, ...], Meta(max_length=10)]


class Wording(Request, frozen=True, kw_only=True, omit_defaults=True):
    """A lesson's text and reach. What is left out stays as it is."""

    kind: LessonKind | None = None
    title: Line | None = None
    statement: Prose | None = None
    steps: Prose | None = None
    why: Note | None = None
    generalize: Note | None = None
    invalidates_when: Note | None = None
    context: Note | None = None
    case_summary: Note | None = None
    tags: Annotated[tuple[Word, ...], Meta(max_length=20)] | None = None
    track: Track | None = None
    load: Load | None = None
    scope: Scope | None = None
    project: Annotated[PathText | None, about(schema=False)] = None  # the persona's is its own
    match: Conditions | None = None
    revalidate_on: Conditions | None = None


class Propose(Wording, frozen=True, kw_only=True):
    evidence: Citations = ()
    signal_ids: Annotated[tuple[Id, ...], Meta(max_length=10)] = ()
    goal_id: Id | None = None


class Revise(Wording, frozen=True, kw_only=True):
    lesson_id: Id
    op: Operation = Operation.EDIT
    expected_version: Count | None = None
    reason: Note = ""
    evidence: Citations = ()
    belief: Annotated[Belief | None, about(schema={"enum": list(Belief)[1:-1]})] = None
    link: LinkType | None = None
    other_lesson_id: Id | None = None


class Decide(Request, frozen=True):
    lesson_ids: Ids = ()
    change_ids: Ids = ()
    expected_versions: dict[Id, Count] = {}
    reason: Note = ""


class OneLesson(Request, frozen=True):
    lesson_id: Id


class ReadLesson(OneLesson, frozen=True):
    offset: Count = 0  # into its statement


class Listing(Request, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: Cursor | None = None


class ListLessons(Listing, frozen=True, kw_only=True):
    lifecycle: Lifecycle | None = None
    track: Track | None = None
    query: Query = ""


class Recall(Request, frozen=True):
    query: Query = ""
    conditions: Conditions = {}
    kind: LessonKind | None = None
    track: Track | None = None
    goal_id: Id | None = None
    history: bool = False  # also proposals and retired lessons
    index: bool = False  # only each lesson's title and context
    page_cursor: Cursor | None = None


class OwnerRecall(Recall, frozen=True):
    project: PathText | None = None


class PersonaInbox(Request, frozen=True):
    clean: Ids = ()  # proposals, signals and rings that teach nothing
    reason: Note = ""
    page_cursor: Cursor | None = None


class GetReport(Request, frozen=True):
    report: Literal["playbook", "health", "stats"] = "health"
    track: Track | None = None
    page_cursor: Cursor | None = None


class Distil(Request, frozen=True):
    mode: DistilMode = DistilMode.INCREMENTAL


class OpenGoal(Request, frozen=True):
    title: Said


class GetGoal(Request, frozen=True):
    goal_id: Id | None = None
    ring_id: Id | None = None
    page_cursor: Cursor | None = None


class StartRing(Request, frozen=True):
    task: Said
    done_when: Said
    goal_id: Id | None = None
    track: Track = Track.GENERAL
    assumption: Note = ""
    reason: Note = ""
    critical: bool = False
    conditions: Conditions = {}


class CloseRing(Request, frozen=True):
    ring_id: Id
    done_when_met: bool
    summary: Said
    findings: Notes = ()
    risks: Notes = ()
    # persona_learn spells a citation out, and once is enough.
    evidence: Annotated[Citations, about(schema={"items": {"type": "object"}})] = ()
    adopted_lesson_ids: Ids = ()


class OwnerCloseRing(Request, frozen=True):
    ring_id: Id
    done_when_met: bool
    summary: Said = "The owner closed it."


class ReviewRing(Request, frozen=True):
    ring_id: Id
    alignment: Alignment
    assumption_broke: bool = False
    affects_future: bool = False
    next_focus: Note = ""


class CloseGoal(Request, frozen=True):
    goal_id: Id
    summary: Said
    worked: Notes = ()
    failed: Notes = ()
    plan_gaps: Notes = ()
    good_criteria: Notes = ()
    poor_criteria: Notes = ()
    do_differently: Notes = ()


class ListGoals(Listing, frozen=True, kw_only=True):
    goal_id: Id | None = None


class ListRings(ListGoals, frozen=True, kw_only=True):
    ring_id: Id | None = None
    without_goal: bool = False


class AnswerRing(Request, frozen=True):
    ring_id: Id
    allow: bool


class JudgeRing(Request, frozen=True):
    ring_id: Id
    validity: Validity


class RaiseSignal(Request, frozen=True):
    kind: SignalKind
    summary: Said
    evidence: Citations = ()  # by default the ring, or else the user's last message
    target: Target | None = None
    ring_id: Id | None = None


class Investigate(Request, frozen=True):
    signal_id: Id
    cause: Cause
    behaviour: Said
    version_used: Said  # of the skill, memory or lesson; "none" if there was no guidance
    fix_source: Literal["user", "inference"] = "inference"
    lesson_id: Id | None = None


class ListSignals(Listing, frozen=True, kw_only=True):
    state: SignalState | None = None
    kind: SignalKind | None = None
    signal_id: Id | None = None
    task_id: TaskId | None = None


class OneSignal(Request, frozen=True):
    signal_id: Id


class JudgeSignal(OneSignal, frozen=True):
    agrees: bool


class OneForgetRequest(Request, frozen=True):
    request_id: Id


class Hook(Request, frozen=True):
    """What a host tells of a conversation. Only a person's words may come as a message."""

    event: Literal["start", "compacted", "message", "call"]
    session_id: HostId
    workspace: PathText | None = None
    message_id: HostId | None = None
    call_id: HostId | None = None
    text: Prose = ""
    # the room for the recall; the rest comes with later events
    max_chars: Annotated[int, Meta(ge=1000)] | None = None
    answer_by: int | None = None  # after this time nobody listens, so nothing counts as told
