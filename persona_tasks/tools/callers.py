"""Works out who made an MCP call from what its host put in `_meta`."""

from collections.abc import Mapping
from typing import Any

from persona_tasks.contract import ids
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.wire import Json, convert, to_json


def caller_from(meta: Mapping[str, Any], workspace: str | None, scope: str | None) -> Json:
    """The first source that matches wins. The other arguments fill in what it leaves out."""
    found: Json = {}
    match meta:
        case {"persona-tasks/caller": given}:
            found = to_json(convert(given, Caller, "Wrong caller in _meta"))
        case {"sessionId": str(session_id), "callId": str(call_id)}:
            found = {"sessionId": session_id, "callId": call_id}
            match meta.get("x-codex-turn-metadata"):
                case {"turn_id": str(turn_id)} if turn_id:
                    found["turnId"] = turn_id
        case {"claudecode/toolUseId": str(call_id)}:
            found = {"callId": call_id} | ({"callScope": scope} if scope else {})
    # With a retry key, even an anonymous create can be sent again when the daemon dies under it.
    return {"workspace": workspace, "retryKey": ids.mint("retry")} | found
