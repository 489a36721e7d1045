"""The graph of what came from what. A host's ids are hashed, so every node is opaque."""

import json
from collections.abc import Collection, Iterable

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract import ids
from persona_tasks.contract.caller import SourceRef


def conversation_node(session_id: str) -> str:
    return f"conversation-{ids.digest(session_id)[:32]}"


def message_node(ref: SourceRef) -> str:
    return f"message-{ids.digest(ref.source_session_id, ref.source_event_id)[:32]}"


def record_node(record_id: str) -> str:
    return f"memory-{ids.digest(record_id)[:32]}"


def is_conversation_node(node: str) -> bool:
    return node.startswith("conversation-")


def is_context_node(node: str) -> bool:
    """A conversation, a message or a memory's record, as a caller has them in its context."""
    return node.startswith(("conversation-", "message-", "memory-"))


def sources_of(notes: Notes) -> set[str]:
    """Those of a task's request, and of its messages."""
    receipt = notes.receipt
    assert receipt is not None
    nodes = context_nodes(receipt.parent_session_id, receipt.source_refs, receipt.source_record_ids)
    nodes |= {*receipt.derived_from, *filter(None, [receipt.earlier_task_id])}
    return nodes | sources_of_messages(notes)


def sources_of_messages(notes: Notes) -> set[str]:
    return {
        node
        for each in (notes.messages or {}).values()
        for node in context_nodes(each.parent_session_id, each.source_refs, each.source_record_ids)
    }


def context_nodes(
    session_id: str | None, refs: Iterable[SourceRef], record_ids: Iterable[str]
) -> set[str]:
    """All that a caller had in its context."""
    nodes = set(map(record_node, record_ids))
    for ref in refs:
        nodes |= {message_node(ref), conversation_node(ref.source_session_id)}
    return nodes | {conversation_node(session_id)} if session_id else nodes


def link(db: Db, sources: Iterable[str], derived: str) -> None:
    edges = [(source, derived) for source in sources]
    db.executemany("INSERT OR IGNORE INTO derived_from VALUES (?, ?)", edges)


def is_linked(db: Db, sources: Iterable[str], derived: str) -> bool:
    query = "SELECT 1 FROM derived_from WHERE source = ? AND derived = ?"
    return all(db.execute(query, (source, derived)).fetchone() for source in sources)


def sources(db: Db, derived: str) -> list[str]:
    """Of one of a feature's records. The index leaves out tasks and conversations."""
    found = db.execute(
        "SELECT source FROM derived_from WHERE derived = ? "
        "AND derived NOT GLOB 'task-*' AND derived NOT GLOB 'conversation-*'",
        (derived,),
    )
    return [source for (source,) in found]


def sources_of_each(db: Db, nodes: Collection[str]) -> dict[str, set[str]]:
    """Of any nodes, in one pass over all edges."""
    found: dict[str, set[str]] = {node: set() for node in nodes}
    query = "SELECT * FROM derived_from WHERE derived IN (SELECT value FROM json_each(?))"
    for source, derived in db.execute(query, (json.dumps(list(nodes)),)) if nodes else ():
        found[derived].add(source)
    return found


def edges(db: Db) -> list[tuple[str, str]]:
    return list(map(tuple, db.execute("SELECT source, derived FROM derived_from")))


def has_derived(db: Db, node: str) -> bool:
    return bool(db.execute("SELECT 1 FROM derived_from WHERE source = ?", (node,)).fetchone())


def reach(db: Db, seeds: Iterable[str]) -> set[str]:
    """The seeds, and all that derives from them however indirectly."""
    found = db.execute(
        "WITH RECURSIVE reached (node) AS (SELECT value FROM json_each(?) "
        "UNION SELECT derived FROM reached CROSS JOIN derived_from ON source = node) "
        "SELECT node FROM reached",
        (json.dumps(list(seeds)),),
    )
    return {node for (node,) in found}


def tasks_without_refs(db: Db, session_id: str) -> list[str]:
    """A conversation's tasks whose host did not say which messages led to them."""
    found = db.execute(
        "SELECT task_id FROM derived_from CROSS JOIN tasks ON task_id = derived "
        "WHERE source = ? AND provenance = 'session' AND status != 'revoked'",
        (conversation_node(session_id),),
    )
    return [task_id for (task_id,) in found]


def count_anonymous_tasks(db: Db, apart_from: Iterable[str]) -> int:
    """Delegations whose host did not even name the conversation."""
    (count,) = db.execute(
        "SELECT count(*) FROM tasks INDEXED BY tasks_without_provenance "
        "WHERE origin = 'assistant_delegation' AND provenance = 'none' AND status != 'revoked' "
        "AND task_id NOT IN (SELECT value FROM json_each(?))",
        (json.dumps(list(apart_from)),),
    ).fetchone()
    return int(count)


def expose(db: Db, task_id: str, nodes: Iterable[str]) -> None:
    """Note that a task holds these nodes' words. A forget names such a task, and may take it."""
    pairs = [(node, task_id) for node in nodes]
    db.executemany("INSERT OR IGNORE INTO exposures VALUES (?, ?)", pairs)
