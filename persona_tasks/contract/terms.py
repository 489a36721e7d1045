"""The closed vocabularies."""

from enum import StrEnum


class Status(StrEnum):
    QUEUED = "queued"
    PREPARED = "prepared"
    STARTING = "starting"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    REVOKED = "revoked"
    PRUNED = "pruned"


UNDER_WAY = (Status.QUEUED, Status.PREPARED, Status.STARTING, Status.RUNNING)
EMPTIED = (Status.REVOKED, Status.PRUNED)  # such a task takes no place in the budgets


class StopReason(StrEnum):
    END_TURN = "end_turn"
    MAX_TOKENS = "max_tokens"
    MAX_TURN_REQUESTS = "max_turn_requests"
    REFUSAL = "refusal"
    TIMEOUT = "timeout"
    MAX_COST = "max_cost"
    ERROR = "error"
    CANCELLED = "cancelled"


class CaptureState(StrEnum):
    OPEN = "open"  # more may come
    HALTED = "halted"  # the spool holds more, and a collect can fetch it
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"  # something is missing for good


class Kind(StrEnum):
    PROMPT = "delegation_instruction"
    BRIEFING = "briefing"
    ATTACHMENT = "attachment"
    MESSAGE = "message"  # from `send`
    EVENT = "session_event"
    REPORT = "final_report"
    TRANSCRIPT = "transcript"
    SNAPSHOT = "artifact_snapshot"
    EARLIER_REPORT = "earlier_report"  # one after which the check failed, and a repair followed
    CHECK = "check_output"
    PATCH = "patch"
    PATCH_BASES = "patch_bases"


class PatchState(StrEnum):
    PENDING = "pending"
    APPLIED = "applied"
    DISCARDED = "discarded"
    EMPTY = "empty"


class CheckState(StrEnum):
    RUNNING = "running"  # its verdict is still to come
    PASSED = "passed"
    FAILED = "failed"
    BROKEN = "broken"  # it gave no verdict


class Delivery(StrEnum):
    """What became of a message."""

    QUEUED = "queued"  # it waits for the worker
    STEERED = "steered"  # into the running turn
    ANSWERED = "answered"  # as the answer to the worker's question
    NEXT_TURN = "next_turn"
    UNDELIVERED = "undelivered"
    UNKNOWN = "unknown"  # it may have reached the worker


class Author(StrEnum):
    PERSONA = "persona"
    OWNER = "owner"


class CostSource(StrEnum):
    AGENT = "agent"
    PRICE_TABLE = "price_table"


class LimitKind(StrEnum):
    RATE = "rate"
    USAGE = "usage"


class Channel(StrEnum):
    STDOUT = "stdout"
    STDERR = "stderr"
    STDIN = "stdin"
    NATIVE = "native"
    RUNNER = "runner"
    PERSON = "person"  # in an imported session, a line with a person's message


class Origin(StrEnum):
    ASSISTANT = "assistant_delegation"
    COMMAND_LINE = "command_line"
    REPLAY = "replay"
    LEARNING = "learning"
    IMPORT = "import"

    @property
    def is_recorded(self) -> bool:
        """Whether its events happened earlier, at the times that they give."""
        return self in (Origin.REPLAY, Origin.IMPORT)


class Provenance(StrEnum):
    MESSAGE = "message"
    SESSION = "session"
    NONE = "none"
