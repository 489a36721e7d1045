"""Actions on candidates and trials. They are all the owner's."""

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import forgetting as learned
from persona_tasks.features.learning.actors import store_of
from persona_tasks.features.learning.contract import trials as shapes
from persona_tasks.features.learning.contract.replies import Done
from persona_tasks.features.learning.contract.trials import (
    CandidateDetail,
    OneCandidate,
    OneTrial,
    TrialDetail,
)
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.features.learning.trials import candidates, doubts, publishing, trials, views
from persona_tasks.features.learning.trials.tables import CANDIDATES, UNFORGOTTEN
from persona_tasks.tasks.context import Context


def create(context: Context, request: shapes.CreateCandidate) -> CandidateDetail:
    store = store_of(context)
    return views.candidate_detail(store, candidates.create(store, request).candidate_id)


def read_file(context: Context, request: shapes.TargetFile) -> shapes.FileText:
    return shapes.FileText(candidates.present_text(store_of(context), request.target, request.path))


def listing(context: Context, request: shapes.ListCandidates) -> shapes.CandidatePage:
    store = store_of(context)
    store.read(LESSONS.require, request.lesson_id)
    found, cursor = store.read(CANDIDATES.page, request, UNFORGOTTEN, lesson_id=request.lesson_id)
    rows = [views.candidate_row(store, each) for each in found]
    return shapes.CandidatePage(rows, cursor, store.read(learned.edit_conflicts))


async def get(context: Context, request: OneCandidate) -> CandidateDetail:
    await context.conductor.advance()
    return await run_sync(views.candidate_detail, store_of(context), request.candidate_id)


def publish(context: Context, request: shapes.Publish) -> CandidateDetail:
    publishing.publish(store_of(context), request)
    return views.candidate_detail(store_of(context), request.candidate_id)


def revert(context: Context, request: OneCandidate) -> CandidateDetail:
    publishing.revert(store_of(context), request.candidate_id)
    return views.candidate_detail(store_of(context), request.candidate_id)


def keep(context: Context, request: OneCandidate) -> CandidateDetail:
    store_of(context).write(doubts.keep, request.candidate_id)
    return views.candidate_detail(store_of(context), request.candidate_id)


def discard(context: Context, request: OneCandidate) -> Done:
    store_of(context).write(publishing.discard, request.candidate_id)
    return Done()


def preview_trial(context: Context, request: shapes.StartTrial) -> shapes.TrialPlan:
    return trials.plan(store_of(context), context.settings, request)


async def start_trial(context: Context, request: shapes.StartTrial) -> TrialDetail:
    plan, store = await run_sync(preview_trial, context, request), store_of(context)
    if request.expected_digest not in (None, plan.digest):
        raise TaskError(
            Code.LEARN_VERSION_CONFLICT, "The cases changed since the preview. Look again."
        )
    setup = structs.replace(plan.setup, environment=context.environment)
    trial = await run_sync(lambda: store.write(trials.begin, request.candidate_id, setup))
    context.conductor.wake()
    return await run_sync(get_trial, context, OneTrial(trial.trial_id))


def get_trial(context: Context, request: OneTrial) -> TrialDetail:
    return store_of(context).read(views.trial_detail, request.trial_id)


async def cancel_trial(context: Context, request: OneTrial) -> TrialDetail:
    await run_sync(lambda: store_of(context).write(trials.cancel, request.trial_id))
    await context.conductor.advance()
    return await run_sync(get_trial, context, request)
