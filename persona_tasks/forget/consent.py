"""Which of the persona's forgets must wait for the owner."""

from collections.abc import Iterable

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.tombstones import not_yet_forgotten
from persona_tasks.contract import ids
from persona_tasks.features.learning import forgetting


class NeedsOwner(Exception):
    """The forget would take more than the persona may decide on."""


def personas_reach(db: Db, seeds: Iterable[str], *, session_ids: Iterable[str]) -> set[str]:
    """All that derives from the seeds. `session_ids` are the conversations that a target names.

    Raises if that holds an accepted lesson, published text, or another conversation's work.
    """
    named = set(seeds)
    reached = provenance.reach(db, named)
    own = set(map(provenance.conversation_node, session_ids))
    own.update(*(_conversation_of(db, seed) for seed in named))
    derived = not_yet_forgotten(db, reached - named)
    if (
        forgetting.has_accepted(db, reached)
        or forgetting.published_paths(db, reached)
        or any(_is_elsewhere(db, node, own, reached) for node in derived)
    ):
        raise NeedsOwner
    return reached


def _is_elsewhere(db: Db, node: str, own: set[str], reached: set[str]) -> bool:
    """Whether the node is work of a conversation that is not among `own`."""
    if not (ids.is_task_id(node) or forgetting.is_record_id(node)):
        return False
    if conversation := _conversation_of(db, node):
        return own.isdisjoint(conversation)
    context = set(filter(provenance.is_context_node, provenance.sources(db, node)))
    if context & own:
        return False
    # An excerpt can be recalled into any conversation, also into one that its host does not name.
    was_recalled = bool(context & reached)
    return was_recalled or bool(own and any(map(provenance.is_conversation_node, context)))


def _conversation_of(db: Db, node: str) -> set[str]:
    """The conversation that created a task, if the node is one and its host named it."""
    row = rows.find(db, node)
    session_id = row.parent_session_id if row else None
    return {provenance.conversation_node(session_id)} if session_id else set()
