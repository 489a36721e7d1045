"""The graph of what came from what. A host's ids are hashed, so every node is opaque."""

from collections.abc import Iterable

from persona_tasks.archive.catalogue import Db
from persona_tasks.contract import ids
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.records import Receipt


def conversation_node(session_id: str) -> str:
    return f"conversation-{ids.digest(session_id)[:32]}"


def message_node(ref: SourceRef) -> str:
    return f"message-{ids.digest(ref.source_session_id, ref.source_event_id)[:32]}"


def record_node(record_id: str) -> str:
    return f"memory-{ids.digest(record_id)[:32]}"


def sources_of(receipt: Receipt) -> set[str]:
    nodes = {record_node(record_id) for record_id in receipt.source_record_ids}
    for ref in receipt.source_refs:
        nodes |= {message_node(ref), conversation_node(ref.source_session_id)}
    if receipt.parent_session_id:
        nodes.add(conversation_node(receipt.parent_session_id))
    if receipt.parent_task_id:
        nodes.add(receipt.parent_task_id)
    return nodes


def link(db: Db, sources: Iterable[str], derived: str) -> None:
    edges = [(source, derived) for source in sources]
    db.executemany("INSERT OR IGNORE INTO derived_from VALUES (?, ?)", edges)
