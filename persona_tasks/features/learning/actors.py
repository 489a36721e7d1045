"""Who is acting in a call, as learning needs to know it."""

import contextlib

from msgspec import structs

from persona_tasks.archive import provenance
from persona_tasks.archive.store import Archive, source_forgotten
from persona_tasks.contract import ids
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import TaskError
from persona_tasks.features.learning.contract.terms import Author
from persona_tasks.features.learning.recall import conversations
from persona_tasks.features.learning.settings import Learning
from persona_tasks.features.learning.store import Actor, LearningStore
from persona_tasks.tasks.action import Call
from persona_tasks.tasks.choice import callers_folder
from persona_tasks.tasks.intake import unforgotten


class Stores:
    """Makes the `LearningStore` of whoever acts. Its methods block."""

    def __init__(self, archive: Archive, settings: Learning) -> None:
        self._archive = archive
        self._settings = settings

    def of_call(self, call: Call) -> LearningStore:
        if not call.is_persona:
            return self._of(Actor(Author.OWNER, reads_files=True))
        return self.of_caller(Author.AGENT, self.with_recalled(call), is_over_tcp=call.is_over_tcp)

    def of_caller(
        self, author: Author, caller: Caller, *, is_over_tcp: bool = False
    ) -> LearningStore:
        """Raises if the caller's conversation, or the message that it answers, is forgotten."""
        refs, record_ids = unforgotten(caller, self._archive.tombstones)
        session_id, folder = caller.session_id, None
        with contextlib.suppress(TaskError):  # an odd workspace is no project
            folder = callers_folder(caller.workspace, self._archive.home)
        key = (session_id, caller.call_id) if caller.call_id else caller.retry_key
        actor = Actor(
            author,
            sources=frozenset(provenance.context_nodes(session_id, refs, record_ids)),
            conversation=provenance.conversation_node(session_id) if session_id else None,
            message=provenance.message_node(refs[-1]) if refs else None,
            reads_files=folder is not None and not is_over_tcp,
            call_key=ids.digest(key) if key else None,
        )
        return self._of(actor).in_project(str(folder)) if folder else self._of(actor)

    def with_recalled(self, call: Call) -> Caller:
        """The caller, with the excerpts that recall put into its conversation as sources."""
        if call.has_forgotten_source:
            raise source_forgotten()
        caller = call.caller
        node = caller.session_id and provenance.conversation_node(caller.session_id)
        recalled = self._archive.catalogue.read(conversations.record_ids, node)
        record_ids = tuple(dict.fromkeys([*(caller.source_record_ids or ()), *recalled]))
        return structs.replace(caller, source_record_ids=record_ids)

    def _of(self, actor: Actor) -> LearningStore:
        return LearningStore(self._archive, self._settings, actor)
