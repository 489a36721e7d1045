"""Actions on candidates and trials. They are all the owner's."""

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import forgetting as learned
from persona_tasks.features.learning.action import learning_actions
from persona_tasks.features.learning.contract import trials as shapes
from persona_tasks.features.learning.contract.replies import Done
from persona_tasks.features.learning.contract.trials import (
    CandidateDetail,
    OneCandidate,
    OneTrial,
    TrialDetail,
)
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.features.learning.trials import candidates, doubts, publishing, trials, views
from persona_tasks.features.learning.trials.conductor import TrialConductor
from persona_tasks.features.learning.trials.tables import CANDIDATES, UNFORGOTTEN
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Call

_CATCH_UP_SECONDS = 30

actions = learning_actions()


@actions.add(owner="candidates.create")
def create(store: LearningStore, request: shapes.CreateCandidate) -> CandidateDetail:
    """A new text for a skill, an AGENTS.md or a memory hint."""
    return views.candidate_detail(store, candidates.create(store, request).candidate_id)


@actions.add(owner="candidates.readFile", repeatable=True)
def read_file(store: LearningStore, request: shapes.TargetFile) -> shapes.FileText:
    """The present text of a skill or an AGENTS.md."""
    return shapes.FileText(candidates.present_text(store, request.target, request.path))


@actions.add(owner="candidates.list", repeatable=True)
def listing(store: LearningStore, request: shapes.ListCandidates) -> shapes.CandidatePage:
    """Candidates, newest first, and edit conflicts."""
    store.read(LESSONS.require, request.lesson_id)
    found, cursor = store.read(CANDIDATES.page, request, UNFORGOTTEN, lesson_id=request.lesson_id)
    rows = [views.candidate_row(store, each) for each in found]
    return shapes.CandidatePage(rows, cursor, store.read(learned.edit_conflicts))


@actions.add(owner="candidates.get", repeatable=True)
async def get(
    store: LearningStore, conductor: TrialConductor, request: OneCandidate
) -> CandidateDetail:
    """A candidate with diff, evidence, trials and later tasks."""
    await conductor.job.catch_up(_CATCH_UP_SECONDS)
    return await run_sync(views.candidate_detail, store, request.candidate_id)


@actions.add(owner="candidates.publish")
def publish(store: LearningStore, request: shapes.Publish) -> CandidateDetail:
    """Apply a validated candidate."""
    publishing.publish(store, request)
    return views.candidate_detail(store, request.candidate_id)


@actions.add(owner="candidates.revert")
def revert(store: LearningStore, request: OneCandidate) -> CandidateDetail:
    """Undo it, keeping later edits."""
    publishing.revert(store, request.candidate_id)
    return views.candidate_detail(store, request.candidate_id)


@actions.add(owner="candidates.keep")
def keep(store: LearningStore, request: OneCandidate) -> CandidateDetail:
    """Keep it published, although its lesson has changed."""
    store.write(doubts.keep, request.candidate_id)
    return views.candidate_detail(store, request.candidate_id)


@actions.add(owner="candidates.discard")
def discard(store: LearningStore, request: OneCandidate) -> Done:
    """Drop a draft, or the note of an edit conflict."""
    store.write(publishing.discard, request.candidate_id)
    return Done()


@actions.add(socket="trials.preview", repeatable=True, long=True)
def preview_trial(
    settings: Settings, store: LearningStore, request: shapes.StartTrial
) -> shapes.TrialPlan:
    """What a trial would run."""
    return trials.plan(store, settings, request)


@actions.add(socket="trials.start", long=True, takes_toolchains=True)
async def start_trial(
    settings: Settings,
    store: LearningStore,
    conductor: TrialConductor,
    call: Call,
    request: shapes.StartTrial,
) -> TrialDetail:
    """Start a trial."""
    plan = await run_sync(trials.plan, store, settings, request)
    if request.expected_digest not in (None, plan.digest):
        raise TaskError(
            Code.LEARN_VERSION_CONFLICT, "The cases changed since the preview. Look again."
        )
    setup = structs.replace(plan.setup, environment=call.environment)
    trial = await run_sync(lambda: store.write(trials.begin, request.candidate_id, setup))
    conductor.job.wake()
    return await run_sync(get_trial, store, OneTrial(trial.trial_id))


@actions.add(owner="trials.get", repeatable=True)
def get_trial(store: LearningStore, request: OneTrial) -> TrialDetail:
    """A trial's progress, runs and verdict."""
    return store.read(views.trial_detail, request.trial_id)


@actions.add(owner="trials.cancel")
async def cancel_trial(
    store: LearningStore, conductor: TrialConductor, request: OneTrial
) -> TrialDetail:
    """Stop a trial. It stays listed."""
    await run_sync(lambda: store.write(trials.cancel, request.trial_id))
    await conductor.job.catch_up(_CATCH_UP_SECONDS)
    return await run_sync(get_trial, store, request)
