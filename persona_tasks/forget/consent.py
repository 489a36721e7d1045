"""Which of the persona's forgets must wait for the owner."""

from collections.abc import Iterable, Sequence

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.tombstones import not_yet_forgotten
from persona_tasks.contract import ids
from persona_tasks.forget.hooks import ForgetHooks


class NeedsOwner(Exception):
    """The forget would take more than the persona may decide on."""


def personas_reach(
    db: Db, seeds: Iterable[str], *, session_ids: Iterable[str], hooks: Sequence[ForgetHooks]
) -> set[str]:
    """All that derives from the seeds. `session_ids` are the conversations that a target names.

    Raises if that holds another conversation's work, or what a feature leaves to the owner.
    """
    named = set(seeds)
    reached = provenance.reach(db, named)
    own = set(map(provenance.conversation_node, session_ids))
    own.update(*(_conversation_of(db, seed) for seed in named))
    derived = not_yet_forgotten(db, reached - named)
    work = [n for n in derived if ids.is_task_id(n) or any(hook.is_work(n) for hook in hooks)]
    if any(hook.needs_owner(db, reached) for hook in hooks) or any(
        _is_elsewhere(db, node, sources, own, reached)
        for node, sources in provenance.sources_of_each(db, work).items()
    ):
        raise NeedsOwner
    return reached


def _is_elsewhere(db: Db, node: str, sources: set[str], own: set[str], reached: set[str]) -> bool:
    """Whether this is work of a conversation that is not among `own`."""
    if conversation := _conversation_of(db, node):
        return own.isdisjoint(conversation)
    context = set(filter(provenance.is_context_node, sources))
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
