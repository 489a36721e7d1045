"""Learning's closed vocabularies."""

from enum import StrEnum, auto


class Author(StrEnum):
    OWNER = auto()
    AGENT = auto()  # the persona
    DISTILLER = auto()
    IMPORT = auto()
    RULE = auto()


class Track(StrEnum):
    RESEARCH = auto()
    ANALYSIS = auto()
    TRADE = auto()
    QUERY = auto()
    CONFIG = auto()
    SKILLS = auto()
    MULTI_AGENT = "multi-agent"
    DEBUG = auto()
    GENERAL = auto()
    OTHER = auto()


class RingState(StrEnum):
    AWAITING_APPROVAL = auto()
    RUNNING = auto()
    COMPLETED = auto()
    FAILED = auto()
    SKIPPED = auto()


class Validity(StrEnum):
    UNKNOWN = auto()
    CORRECT = auto()
    INCORRECT = auto()


class Alignment(StrEnum):
    ALIGNED = auto()
    PARTIAL = auto()
    DRIFTED = auto()


class EvidenceKind(StrEnum):
    ARCHIVE = auto()
    FILE = auto()
    COMMIT = auto()
    EXPERIMENT = auto()
    LOG = auto()
    MEMORY = auto()
    USER_STATEMENT = auto()


class Stance(StrEnum):
    CONSTRAINT = auto()
    OBSERVATION = auto()
    HYPOTHESIS = auto()


class Relation(StrEnum):
    SUPPORTS = auto()
    CONTRADICTS = auto()
    CONTEXT = auto()


class Integrity(StrEnum):
    INTACT = auto()
    SOURCE_CHANGED = auto()
    UNAVAILABLE = auto()


class SignalKind(StrEnum):
    CORRECTION = auto()
    REINFORCEMENT = auto()
    PREFERENCE = auto()
    FAILURE = auto()
    SUCCESS = auto()
    RETRY = auto()
    LOOP = auto()
    TOOL_MISUSE = auto()
    DRIFT = auto()
    EXTRACTION_ANOMALY = auto()


class SignalOrigin(StrEnum):
    TASK = auto()
    MESSAGE = auto()
    RING = auto()
    AGENT = auto()


class SignalState(StrEnum):
    OPEN = auto()
    TRIAGED = auto()
    INVESTIGATED = auto()
    USED = auto()
    CLOSED = auto()
    VOID = auto()


class Target(StrEnum):
    MEMORY = auto()
    SKILL = auto()
    META = auto()


class Cause(StrEnum):
    WRONG_GUIDANCE = auto()
    MISSING_GUIDANCE = auto()
    ENVIRONMENT = auto()
    TOOL_CHANGED = auto()
    NOT_FOLLOWED = auto()


class LessonKind(StrEnum):
    OBSERVATION = auto()
    DIAGNOSIS = auto()
    CONSTRAINT = auto()
    DECISION = auto()
    PROCEDURE = auto()


class Scope(StrEnum):
    GLOBAL = auto()
    PROJECT = auto()
    CONVERSATION = auto()


class Load(StrEnum):
    ALWAYS = auto()
    RELEVANT = auto()
    ON_DEMAND = auto()
    NEVER = auto()


class Belief(StrEnum):
    UNASSESSED = auto()
    PROVISIONAL = auto()
    SUPPORTED = auto()
    CONTESTED = auto()
    REFUTED = auto()
    INCONCLUSIVE = auto()
    NOT_APPLICABLE = auto()


class Lifecycle(StrEnum):
    PROPOSED = auto()
    CURRENT = auto()
    REJECTED = auto()
    SUPERSEDED = auto()
    WITHDRAWN = auto()
    ARCHIVED = auto()


class Fit(StrEnum):
    """Best first."""

    APPLICABLE = auto()
    CONDITIONAL = auto()
    UNKNOWN = auto()
    NEEDS_REVALIDATION = auto()
    INCOMPATIBLE = auto()


class LinkType(StrEnum):
    SUPERSEDES = auto()
    DERIVED_FROM = auto()
    CONTRADICTS = auto()
    DUPLICATE_OF = auto()
    RELATED_TO = auto()


class Operation(StrEnum):
    EDIT = auto()
    SCOPE = auto()
    EVIDENCE = auto()
    ASSESS = auto()
    REFUTE = auto()
    SUPERSEDE = auto()
    REVALIDATE = auto()
    LINK = auto()
    RETIRE = auto()
    WITHDRAW = auto()
    RESTORE = auto()


class EventType(StrEnum):
    CREATED = auto()
    EDITED = auto()
    EVIDENCE_ADDED = auto()
    EPISTEMIC_STATE_CHANGED = auto()
    LIFECYCLE_CHANGED = auto()
    SCOPE_CHANGED = auto()
    RELATION_ADDED = auto()
    REVALIDATED = auto()
    WITHDRAWN = auto()
    RULE_PROMOTION_UPDATED = auto()
    FORGOTTEN = auto()  # a citation went with its source


class Group(StrEnum):
    """In the order of a recall."""

    CONSTRAINTS = auto()
    ADVICE = auto()
    RULED_OUT = auto()
    DISPUTED = auto()
    NEEDS_RECHECKING = auto()


class DistilMode(StrEnum):
    INCREMENTAL = auto()
    FULL = auto()
    BACKFILL = auto()
    CONFLICTS = auto()
