"""Actions on signals, and the hooks that raise some."""

from anyio.to_thread import run_sync

from persona_tasks.contract.caller import Caller, SourceRef
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import masking, views
from persona_tasks.features.learning.actors import store_for, store_of
from persona_tasks.features.learning.contract import replies, requests
from persona_tasks.features.learning.contract.terms import Author, Job
from persona_tasks.features.learning.recall import hooks
from persona_tasks.features.learning.signals import rules, signals
from persona_tasks.features.learning.tables import SIGNALS
from persona_tasks.tasks.context import Context
from persona_tasks.tools import announced


def raise_signal(context: Context, request: requests.RaiseSignal) -> replies.SignalSaved:
    saved = signals.raise_signal(store_of(context), request)
    return masking.reported(saved, {"summary": request.summary}, request.evidence)


def investigate(context: Context, request: requests.Investigate) -> replies.SignalSaved:
    saved = signals.investigate(store_of(context), request)
    return masking.reported(saved, {"behaviour": request.behaviour})


def judge(context: Context, request: requests.JudgeSignal) -> replies.SignalSaved:
    return store_of(context).write(signals.judge, request.signal_id, agrees=request.agrees)


def close(context: Context, request: requests.OneSignal) -> replies.SignalSaved:
    return store_of(context).write(signals.close, request.signal_id)


def listing(context: Context, request: requests.ListSignals) -> replies.SignalPage:
    store = store_of(context)
    signal_id = request.signal_id and store.read(SIGNALS.get, request.signal_id).signal_id
    found, cursor = store.read(
        SIGNALS.page, request, state=request.state, kind=request.kind, id=signal_id
    )
    in_play = sorted({each for signal in found for each in signal.records_in_play})
    excerpts = {each.record_id: each for each in context.learner.excerpts.those_left(in_play)}
    return replies.SignalPage([views.signal_row(store, each) for each in found], cursor, excerpts)


async def hook(context: Context, request: requests.Hook) -> replies.Injection:
    if request.event == "call":  # forget and the call's folder need this, with learning off too
        await run_sync(context.archive.catalogue.write, announced.announce, _caller_of(request))
    if request.event == "call" or not context.settings.learning.enabled:
        return replies.Injection("")
    is_reflecting = request.event == "message" and rules.asks_to_reflect(request.text)
    notice = ""
    if is_reflecting and context.settings.learning.distiller:
        try:
            await context.learner.distil(Job.INCREMENTAL)
        except TaskError as error:  # as when a run is under way, or the day's are used
            notice = f"No distillation was started. {error.message}"
    try:
        return await run_sync(_take_hook, context, request, notice)
    except TaskError as error:
        if error.code not in (Code.SOURCE_REVOKED, Code.LEARN_FORGOTTEN):
            raise
        return replies.Injection("")


def _take_hook(context: Context, request: requests.Hook, notice: str) -> replies.Injection:
    refs = (SourceRef(request.session_id, request.message_id),) if request.message_id else ()
    caller = Caller(request.session_id, workspace=request.workspace, source_refs=refs)
    store = store_for(context, Author.RULE, caller)
    if request.event == "message":
        notice += hooks.hear(store, request.text)
    return hooks.inject(store, context.learner.excerpts, request, notice)


def _caller_of(call: requests.Hook) -> Caller:
    if call.call_id is None:
        raise TaskError(Code.INVALID, "A call event needs its callId.")
    return Caller(call.session_id, call.call_id, call.workspace, turn_id=call.message_id)
