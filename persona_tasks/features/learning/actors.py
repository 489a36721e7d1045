"""Who is acting in a call, as learning needs to know it."""

import contextlib

from msgspec import structs

from persona_tasks.archive import provenance
from persona_tasks.archive.store import source_forgotten
from persona_tasks.contract import ids
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import TaskError
from persona_tasks.features.learning.contract.terms import Author
from persona_tasks.features.learning.recall import conversations
from persona_tasks.features.learning.store import Actor, LearningStore
from persona_tasks.tasks.choice import callers_folder
from persona_tasks.tasks.context import Context
from persona_tasks.tasks.intake import unforgotten


def store_of(context: Context) -> LearningStore:
    if context.is_persona:
        return store_for(context, Author.AGENT, caller_with_recalled(context))
    return LearningStore(
        context.archive, context.settings.learning, Actor(Author.OWNER, reads_files=True)
    )


def store_for(context: Context, author: Author, caller: Caller) -> LearningStore:
    """Raises if the caller's conversation, or the message that it answers, is forgotten."""
    refs, record_ids = unforgotten(caller, context.archive.tombstones)
    session_id, folder = caller.session_id, None
    with contextlib.suppress(TaskError):  # an odd workspace is no project
        folder = callers_folder(caller.workspace, context.archive.home)
    key = (session_id, caller.call_id) if caller.call_id else caller.retry_key
    actor = Actor(
        author,
        sources=frozenset(provenance.context_nodes(session_id, refs, record_ids)),
        conversation=provenance.conversation_node(session_id) if session_id else None,
        message=provenance.message_node(refs[-1]) if refs else None,
        reads_files=folder is not None and not context.is_remote,
        call_key=ids.digest(key) if key else None,
    )
    store = LearningStore(context.archive, context.settings.learning, actor)
    return store.in_project(str(folder)) if folder else store


def caller_with_recalled(context: Context) -> Caller:
    """The excerpts that recall put into a conversation are sources of whatever it does next."""
    if context.has_forgotten_source:
        raise source_forgotten()
    caller = context.caller
    node = caller.session_id and provenance.conversation_node(caller.session_id)
    recalled = context.archive.catalogue.read(conversations.record_ids, node)
    record_ids = tuple(dict.fromkeys([*(caller.source_record_ids or ()), *recalled]))
    return structs.replace(caller, source_record_ids=record_ids)
