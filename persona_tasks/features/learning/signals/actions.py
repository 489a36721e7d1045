"""Actions on signals."""

from persona_tasks.features.learning import masking, views
from persona_tasks.features.learning.action import learning_actions
from persona_tasks.features.learning.contract import replies, requests
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.signals import signals
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import SIGNALS

actions = learning_actions()


@actions.add(tool="persona_learn.signal", repeatable=True)
def raise_signal(store: LearningStore, request: requests.RaiseSignal) -> replies.SignalSaved:
    """Note something to learn from."""
    saved = signals.raise_signal(store, request)
    return masking.reported(saved, {"summary": request.summary}, request.evidence)


@actions.add(tool="persona_learn.investigate", repeatable=True)
@actions.add(owner="signals.investigate")
def investigate(store: LearningStore, request: requests.Investigate) -> replies.SignalSaved:
    """Record a signal's cause."""
    saved = signals.investigate(store, request)
    return masking.reported(saved, {"behaviour": request.behaviour})


@actions.add(owner="signals.judge")
def judge(store: LearningStore, request: requests.JudgeSignal) -> replies.SignalSaved:
    """Agree or disagree with a signal's triage."""
    return store.write(signals.judge, request.signal_id, agrees=request.agrees)


@actions.add(owner="signals.close")
def close(store: LearningStore, request: requests.OneSignal) -> replies.SignalSaved:
    """Close a signal that teaches nothing."""
    return store.write(signals.close, request.signal_id)


@actions.add(owner="signals.reopen")
def reopen(store: LearningStore, request: requests.OneSignal) -> replies.SignalSaved:
    """Undo the closing of a signal."""
    return store.write(signals.reopen, request.signal_id)


@actions.add(owner="signals.list", repeatable=True)
def listing(
    store: LearningStore, learner: Learner, request: requests.ListSignals
) -> replies.SignalPage:
    """Signals with their evidence, newest first."""
    signal_id = request.signal_id and store.read(SIGNALS.get, request.signal_id).signal_id
    wanted = {"state": request.state, "kind": request.kind, "id": signal_id}
    found, cursor = store.read(SIGNALS.page, request, "TRUE", **wanted, task_id=request.task_id)
    in_play = sorted({each for signal in found for each in signal.records_in_play})
    excerpts = {each.record_id: each for each in learner.excerpts.those_left(in_play)}
    return replies.SignalPage([views.signal_row(store, each) for each in found], cursor, excerpts)
