"""The shapes of candidates, their trials and their publication."""

from enum import StrEnum, auto
from typing import Annotated, Literal

from msgspec import Meta

from persona_tasks.contract.forgetting import EditConflict
from persona_tasks.contract.records import Usage
from persona_tasks.contract.terms import Status
from persona_tasks.contract.wire import HostId, Id, Line, PathText, Request, Said, Sha256, Shape
from persona_tasks.features.learning.contract.records import Evidence, Ring, Signal
from persona_tasks.features.learning.contract.replies import Checked, Inbox, Stats
from persona_tasks.features.learning.contract.requests import Listing
from persona_tasks.features.learning.contract.terms import RingState, Validity

MAX_GUIDANCE_BYTES = 256 * 1024


class Guidance(StrEnum):
    SKILL = auto()  # a SKILL.md
    AGENTS = auto()  # an AGENTS.md
    MEMORY = auto()  # a hint in recall


class Stage(StrEnum):
    DRAFT = auto()
    VALIDATED = auto()  # never stored: its trials, or its check, decide this afresh each time
    APPROVED = auto()  # the journal's entry before the write
    APPLIED = auto()  # written, which does not mean effective
    REVERTING = auto()  # the journal's entry before the write that undoes it
    REVERTED = auto()
    DISCARDED = auto()


class TrialState(StrEnum):
    RUNNING = auto()
    FINISHED = auto()
    CANCELLED = auto()
    VOID = auto()  # something that it rests on was forgotten


class Outcome(StrEnum):
    SUCCESS = auto()
    FAILURE = auto()
    BROKEN = auto()  # for a reason that says nothing about the guidance


Arm = Literal["old", "new"]
TrialFinding = Literal["passed", "regressed", "inconclusive"]
Doubt = Literal["refuted", "retired", "reworded", "contested"]  # what became of its lesson


class Candidate(Shape, frozen=True, kw_only=True):
    candidate_id: str
    target: Guidance
    title: str
    plan: str
    lesson_id: str | None = None
    signal_id: str | None = None
    path: str | None = None  # the file, with every link resolved
    project: str | None = None  # the tasks in this folder are those that it can reach
    memory_id: str | None = None
    memory_version: str = ""
    factual: bool = False  # a check stands in for the trial
    base_text: str | None = None  # None: there was no file
    text: str
    sha256: str
    followed_if: str = ""
    stage: Stage = Stage.DRAFT
    reverts_to: str | None = None  # while reverting, the SHA-256 that the file will have
    hint_lesson_id: str | None = None
    created_at: int
    shadowed_at: int | None = None  # when it would have been published, but for the mode
    applied_at: int | None = None
    kept_at: int | None = None  # when the owner last chose to keep it, despite a doubt
    reverted_at: int | None = None


class Folder(Shape, frozen=True):
    """A folder as it was when the trial began."""

    path: str
    digest: str


class Case(Shape, frozen=True, kw_only=True):
    name: str
    prompt: str
    check: str
    folder: Folder | None = None
    regression: bool = False
    task_id: str | None = None  # the past task that its prompt is from


class Setup(Shape, frozen=True, kw_only=True):
    """All that a trial holds fixed."""

    cases: tuple[Case, ...]
    repeats: int
    worker: str
    timeout_seconds: float | None
    check_timeout_seconds: float
    guidance_path: str | None  # within each workspace; None for a memory hint
    checks: Folder | None = None
    cases_path: str | None = None  # hidden from its workers, as `checks` is
    skill_folder: Folder | None = None
    environment: dict[str, str] = {}  # the PATH and toolchains of whoever started it


class Trial(Shape, frozen=True, kw_only=True):
    trial_id: str
    candidate_id: str
    sha256: str | None  # of the new text
    state: TrialState = TrialState.RUNNING
    setup: Setup | None  # None once its cases are forgotten
    finding: TrialFinding | None = None
    assessed_lesson_id: str | None = None  # the lesson whose belief rests on it
    created_at: int
    ended_at: int | None = None


class TrialRun(Shape, frozen=True, kw_only=True):
    run_id: str
    trial_id: str
    case: int
    arm: Arm
    version: str | None  # the SHA-256 of its guidance; None if it had none
    task_id: str | None = None
    check_task_id: str | None = None  # the task that holds its check's output
    outcome: Outcome | None = None
    problem: str | None = None  # in our own words
    followed: bool | None = None
    followed_at: Evidence | None = None
    usage: Usage | None = None
    seconds: float | None = None


class CreateCandidate(Request, frozen=True, kw_only=True):
    target: Guidance
    plan: Said
    lesson_id: Id | None = None
    signal_id: Id | None = None
    path: PathText | None = None
    text: Annotated[str, Meta(max_length=MAX_GUIDANCE_BYTES)] | None = None
    title: Line = ""
    followed_if: Line = ""
    memory_id: HostId | None = None
    memory_version: Line = ""
    factual: bool = False


class TargetFile(Request, frozen=True):
    target: Guidance
    path: PathText


class FileText(Shape, frozen=True):
    text: str | None  # None: there is no file yet


class OneCandidate(Request, frozen=True):
    candidate_id: Id


class Publish(OneCandidate, frozen=True):
    sha256: Sha256 | None = None  # of the text that the owner looked at


class ListCandidates(Listing, frozen=True, kw_only=True):
    lesson_id: Id | None = None


class StartTrial(OneCandidate, frozen=True):
    cases: PathText
    worker: Annotated[str, Meta(max_length=64)] | None = None
    expected_digest: Sha256 | None = None  # the preview's


class OneTrial(Request, frozen=True):
    trial_id: Id


class TrialPlan(Shape, frozen=True):
    setup: Setup
    runs: int
    can_pass: bool  # false with too few cases for any result to be significant
    digest: str


class Tally(Shape, frozen=True):
    successes: int = 0
    failures: int = 0
    broken: int = 0


class CaseResult(Shape, frozen=True):
    name: str
    regression: bool
    old: Tally
    new: Tally
    result: Literal["win", "loss", "tie", "unclear"]


class Cost(Shape, frozen=True):
    input_tokens: int | None  # None: the worker reported none
    output_tokens: int | None
    seconds: float


class Verdict(Shape, frozen=True):
    finding: TrialFinding
    wins: int
    losses: int
    ties: int
    unclear: int  # cases that a broken run leaves undecided
    p_value: float
    worsened: list[str]  # regression cases
    cases: list[CaseResult]
    guarding_nothing: list[str]  # regression cases that failed with both texts


class TrialRow(Trial, frozen=True, kw_only=True):
    runs_done: int
    runs_total: int
    broken_runs: int
    verdict: Verdict | None
    cost: dict[Arm, Cost]


class TrialDetail(TrialRow, frozen=True, kw_only=True):
    runs: list[TrialRun]  # in the order of their start


class FactCheck(Shape, frozen=True):
    aspect: Literal["source", "scope", "conflicts"]
    passed: bool
    finding: str


class LaterTask(Shape, frozen=True):
    task_id: str
    version: str | None  # the file's SHA-256 when the task started
    text: Literal["published", "edited", "reverted"]
    status: Status
    followed: bool | None
    ring_state: RingState | None
    validity: Validity | None


class CandidateRow(Shape, frozen=True):
    candidate_id: str
    target: Guidance
    title: str
    path: str | None
    memory_id: str | None
    stage: Stage
    attempts: int
    finding: TrialFinding | None  # of the latest finished trial
    created_at: int
    lesson_id: str | None
    doubt: Doubt | None  # it waits for the owner to revert or keep it


class OwnerInbox(Inbox, frozen=True):
    doubted: list[CandidateRow]
    rings_to_close: list[Ring]  # open, though their tasks have ended
    signals: list[Signal]  # the latest that wait
    signal_count: int


class CandidatePage(Shape, frozen=True):
    items: list[CandidateRow]
    next_cursor: str | None
    edit_conflicts: list[EditConflict]


class CandidateDetail(Candidate, frozen=True, kw_only=True):
    mode: str
    obstacle: str | None  # why it cannot be published now
    doubt: Doubt | None
    diff: str
    evidence: list[Checked]
    fact_checks: list[FactCheck]
    trials: list[TrialRow]  # every attempt at this text, oldest first
    later_tasks: list[LaterTask]  # the latest
    hint_stats: Stats | None
