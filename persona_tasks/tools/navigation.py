"""What a host may remember of a tool call: where things are, never what they say."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code
from persona_tasks.contract.forgetting import MATERIAL
from persona_tasks.contract.terms import (
    Channel,
    CheckState,
    Kind,
    LimitKind,
    PatchState,
    Status,
    StopReason,
)
from persona_tasks.contract.wire import Json
from persona_tasks.tools.definitions import all_tools

_Check = Callable[[object], bool]


def _matches(pattern: str) -> _Check:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _one_of(*words: str) -> _Check:
    return lambda value: value in words


def _each(check: _Check, names: str) -> dict[str, _Check]:
    return dict.fromkeys(names.split(), check)


_is_task_id = _matches(ids.TASK_ID)
_ID_KINDS = {kind for tool in all_tools().values() for kind in tool.id_kinds}

# Values are checked as well as names, so that text cannot ride along under an allowed name.
_VALUES: dict[str, _Check] = {
    **_each(_is_task_id, "taskId afterTaskId fromTaskId pageCursor"),
    **_each(
        _matches(ids.DOCUMENT_ID),
        "documentId promptDocumentId resultDocumentId structuredResultDocumentId "
        "transcriptDocumentId briefingDocumentId",
    ),
    **_each(
        lambda value: type(value) is int,
        "offset nextOffset totalChars bytes seq afterSeq documentCount nextDocumentOffset total "
        "expiresAt since resetsAt heldUntil from to files added removed exitCode attempts "
        "revokedTaskCount untraceableTaskCount",
    ),
    **_each(
        lambda value: type(value) is bool,
        "answered complete documentsComplete duplicate timedOut binary confirmed capturedForReview "
        "indexComplete hitsComplete "
        "pendingOwner longTermMemoryWritten localCleanupComplete forgottenSourceInContext",
    ),
    **_each(_one_of(*Code), "code errorCode"),
    **{f"{kind}Id": _matches(rf"{kind}-[0-9a-f]{{32}}") for kind in _ID_KINDS},
    "sessionId": _matches(r"session-[0-9a-f]{32}"),
    "sha256": _matches(ids.SHA256),
    "status": _one_of(*Status, "error"),
    "state": _one_of(*PatchState, *CheckState),
    "stopReason": _one_of(*StopReason),
    "kind": _one_of(*Kind, *LimitKind, "approval", "question", "stalled"),
    "delivery": _one_of("steered", "queued"),
    "questionId": _matches(r"question-[0-9a-f]{32}"),
    "approvalId": _matches(r"approval-[0-9a-f]{32}"),
    "channel": _one_of(*Channel),
    "recordId": _matches(ids.RECORD_ID),
    "sourceEventId": _matches(MATERIAL.pattern),
    **_each(
        lambda value: isinstance(value, list) and all(map(_is_task_id, value)),
        "pendingTaskIds revokedTaskIds",
    ),
}
_NULL_MEANS_THE_END = ("nextOffset", "nextDocumentOffset", "pageCursor")
_OBJECTS = (
    "attention",
    "capture",
    "cancellation",
    "document",
    "selected",
    "patch",
    "check",
    "limit",
)
_LISTS = ("items", "documents", "hits", "lessons", "excerpts")


def project_navigation(call: Mapping[str, Any] | None, result: Mapping[str, Any]) -> Json:
    """Reduce a tool's result to ids, status, ranges, counts, completeness and codes.

    `call` is `{"name": ..., "arguments": ...}` from the host's own record of the call, or None if
    it has none. `result` is the tool's JSON reply.
    """
    if not isinstance(call, Mapping) or call.get("name") not in tuple(all_tools()):
        return {"sourceResolution": "unavailable"}
    given = call.get("arguments")
    arguments = given if isinstance(given, Mapping) else {}
    action = action_of(arguments)
    is_known = action in tuple(all_tools()[call["name"]].requests)
    projection: Json = {"action": action} if is_known else {}
    if call["name"] == "memory_forget":
        projection = {"action": "forget"}
    reply = _project(result) if isinstance(result, Mapping) else {}
    if reply.get("status") == "error":
        projection |= _project({name: arguments.get(name) for name in ("taskId", "documentId")})
    return projection | reply


def action_of(arguments: Mapping[str, Any]) -> object:
    """The action that a call asks for. With no arguments it is `inspect`."""
    if all(value in (None, "") for value in arguments.values()):
        return "inspect"
    action = arguments.get("action")
    return action.strip().lower() if isinstance(action, str) else action


def _project(reply: Mapping[str, Any], depth: int = 0) -> Json:
    kept: Json = {}
    for name, value in reply.items():
        if name in _VALUES:
            if _VALUES[name](value) or (value is None and name in _NULL_MEANS_THE_END):
                kept[name] = value
        elif depth < 2 and name in _OBJECTS and isinstance(value, Mapping):
            kept[name] = _project(value, depth + 1)
        elif depth < 2 and name in _LISTS and isinstance(value, list):
            kept[name] = [_project(item, depth + 1) for item in value if isinstance(item, Mapping)]
    return kept
