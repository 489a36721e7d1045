"""The action by which a host's hooks tell of a conversation."""

from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract.caller import Caller, SourceRef
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.action import learning_actions
from persona_tasks.features.learning.actors import Stores
from persona_tasks.features.learning.contract import replies, requests
from persona_tasks.features.learning.contract.terms import Author, DistilMode
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.recall import hooks
from persona_tasks.features.learning.recall.excerpts import ExcerptIndex
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.features.learning.signals import rules
from persona_tasks.settings import Settings
from persona_tasks.tools import announced

actions = learning_actions()


@actions.add(socket="hooks.event")
async def hook(
    settings: Settings, archive: Archive, stores: Stores, learner: Learner, request: requests.Hook
) -> replies.Injection:
    """Tell of a conversation's event."""
    if request.event == "call":  # forget and the call's folder need this, with learning off too
        await run_sync(archive.catalogue.write, announced.announce, _caller_of(request))
    if request.event == "call" or not learning_of(settings).enabled:
        return replies.Injection("")
    is_reflecting = request.event == "message" and rules.asks_to_reflect(request.text)
    notice = ""
    if is_reflecting and learning_of(settings).distiller:
        try:
            await learner.distil(DistilMode.INCREMENTAL)
        except TaskError as error:  # as when a run is under way, or the day's are used
            notice = f"No distillation was started. {error.message}"
    try:
        return await run_sync(_take_hook, stores, learner.excerpts, request, notice)
    except TaskError as error:
        if error.code not in (Code.SOURCE_REVOKED, Code.LEARN_FORGOTTEN):
            raise
        return replies.Injection("")


def _take_hook(
    stores: Stores, excerpts: ExcerptIndex, request: requests.Hook, notice: str
) -> replies.Injection:
    refs = (SourceRef(request.session_id, request.message_id),) if request.message_id else ()
    caller = Caller(request.session_id, workspace=request.workspace, source_refs=refs)
    store = stores.of_caller(Author.RULE, caller)
    if request.event == "message":
        notice += hooks.hear(store, request.text)
    return hooks.inject(store, excerpts, request, notice)


def _caller_of(call: requests.Hook) -> Caller:
    if call.call_id is None:
        raise TaskError(Code.INVALID, "A call event needs its callId.")
    return Caller(call.session_id, call.call_id, call.workspace, turn_id=call.message_id)
