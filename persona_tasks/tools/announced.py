"""Joins a tool call to what a hook said of it: its conversation, its message and its folder.

The hook's word is stored, so that a call which is sent again after a crash has the same caller.
"""

import logging
import os
import sqlite3
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import structs

from persona_tasks.archive.catalogue.database import Catalogue, Db
from persona_tasks.archive.provenance import conversation_node, message_node
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.caller import Caller
from persona_tasks.tasks.action import Call

log = logging.getLogger(__name__)

_KEPT = 10_000
# Two sessions may use one call id, and a host may move to a new session and keep its MCP server.
_BEST_MATCH = """
SELECT number, caller, scope FROM announced_calls
WHERE call = :call AND (scope IS NULL OR scope = :scope)
ORDER BY attempt IS :attempt DESC, scope IS NULL DESC,
    conversation = coalesce(
        (SELECT conversation FROM announced_calls WHERE scope = :scope ORDER BY number DESC),
        :first_conversation
    ) DESC,
    number DESC
LIMIT 1
"""


def announce(db: Db, caller: Caller) -> None:
    conversation = conversation_node(str(caller.session_id))
    message = message_node(caller.refs[-1]) if caller.refs else None
    query = "SELECT 1 FROM tombstones WHERE node IN (?, ?)"
    is_forgotten = db.execute(query, (conversation, message)).fetchone()
    stored = None if is_forgotten else msgspec.json.encode(caller).decode()
    added = db.execute(
        "INSERT INTO announced_calls (call, conversation, message, caller) VALUES (?, ?, ?, ?)",
        (ids.digest(caller.call_id), conversation, message, stored),
    )
    db.execute("DELETE FROM announced_calls WHERE number <= ? - ?", (added.lastrowid, _KEPT))


def identified(archive: Archive, call: Call, named_folder: object) -> Call:
    """Complete a call that has an id and no session. `named_folder` is its `workspace` argument."""
    caller = call.caller
    found = _claim(archive.catalogue, caller)
    if found is None:
        if caller.call_scope is None:
            return call
        call_id = ids.digest(caller.call_scope, caller.call_id)
        return replace(call, caller=structs.replace(caller, call_id=call_id))
    if found["caller"] is None:
        return replace(call, has_forgotten_source=True)
    told = msgspec.json.decode(found["caller"], type=Caller)
    # A host that has gone into a subfolder may still name the folder that it was opened in.
    stays = call.is_over_tcp or _lies_in(named_folder, caller.workspace) or not told.workspace
    whole = structs.replace(
        caller,
        session_id=told.session_id,
        turn_id=told.turn_id,
        workspace=caller.workspace if stays else told.workspace,
    )
    return replace(call, caller=whole)


def _claim(catalogue: Catalogue, caller: Caller) -> sqlite3.Row | None:
    keys = {
        "call": ids.digest(caller.call_id),
        "scope": ids.digest(caller.call_scope),
        "attempt": ids.digest(caller.retry_key or ids.mint("retry")),
        "first_conversation": conversation_node(caller.call_scope or ""),
    }

    def best(db: Db) -> sqlite3.Row | None:
        row: sqlite3.Row | None = db.execute(_BEST_MATCH, keys).fetchone()
        return row

    def take(db: Db) -> sqlite3.Row | None:
        if row := best(db):
            change = "UPDATE announced_calls SET scope = ?, attempt = ? WHERE number = ?"
            db.execute(change, (keys["scope"], keys["attempt"], row["number"]))
        return row

    found = catalogue.read(best)
    if found is None or found["scope"] is not None:
        return found
    try:
        return catalogue.write(take)
    except sqlite3.OperationalError:  # cancel and forget must work on a full disk
        log.exception("an announced call could not be marked as made")
        return found


def _lies_in(named: object, folder: str | None) -> bool:
    if not (folder and isinstance(named, str)):
        return False
    return Path(os.path.normpath(named)).is_relative_to(folder)
