"""Actions on candidates and trials. They are all the owner's."""

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.actions.context import Context
from persona_tasks.actions.learning.actors import desk_of
from persona_tasks.archive import learned
from persona_tasks.contract import proving
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning.replies import Done
from persona_tasks.contract.proving import CandidateDetail, OneCandidate, OneTrial, TrialDetail
from persona_tasks.learning.tables import LESSONS
from persona_tasks.proving import candidates, doubts, publishing, trials, views
from persona_tasks.proving.tables import CANDIDATES, UNFORGOTTEN


def create(context: Context, request: proving.CreateCandidate) -> CandidateDetail:
    desk = desk_of(context)
    return views.candidate_detail(desk, candidates.create(desk, request).candidate_id)


def read_file(context: Context, request: proving.TargetFile) -> proving.FileText:
    return proving.FileText(candidates.present_text(desk_of(context), request.target, request.path))


def listing(context: Context, request: proving.ListCandidates) -> proving.CandidatePage:
    desk = desk_of(context)
    desk.read(LESSONS.require, request.lesson_id)
    found, cursor = desk.read(CANDIDATES.page, request, UNFORGOTTEN, lesson_id=request.lesson_id)
    rows = [views.candidate_row(desk, each) for each in found]
    return proving.CandidatePage(rows, cursor, desk.read(learned.edit_conflicts))


async def get(context: Context, request: OneCandidate) -> CandidateDetail:
    await context.prover.advance()
    return await run_sync(views.candidate_detail, desk_of(context), request.candidate_id)


def publish(context: Context, request: proving.Publish) -> CandidateDetail:
    publishing.publish(desk_of(context), request)
    return views.candidate_detail(desk_of(context), request.candidate_id)


def revert(context: Context, request: OneCandidate) -> CandidateDetail:
    publishing.revert(desk_of(context), request.candidate_id)
    return views.candidate_detail(desk_of(context), request.candidate_id)


def keep(context: Context, request: OneCandidate) -> CandidateDetail:
    desk_of(context).write(doubts.keep, request.candidate_id)
    return views.candidate_detail(desk_of(context), request.candidate_id)


def discard(context: Context, request: OneCandidate) -> Done:
    desk_of(context).write(publishing.discard, request.candidate_id)
    return Done()


def preview_trial(context: Context, request: proving.StartTrial) -> proving.TrialPlan:
    return trials.plan(desk_of(context), context.settings, request)


async def start_trial(context: Context, request: proving.StartTrial) -> TrialDetail:
    plan, desk = await run_sync(preview_trial, context, request), desk_of(context)
    if request.expected_digest not in (None, plan.digest):
        raise TaskError(
            Code.LEARN_VERSION_CONFLICT, "The cases changed since the preview. Look again."
        )
    setup = structs.replace(plan.setup, environment=context.environment)
    trial = await run_sync(lambda: desk.write(trials.begin, request.candidate_id, setup))
    context.prover.wake()
    return await run_sync(get_trial, context, OneTrial(trial.trial_id))


def get_trial(context: Context, request: OneTrial) -> TrialDetail:
    return desk_of(context).read(views.trial_detail, request.trial_id)


async def cancel_trial(context: Context, request: OneTrial) -> TrialDetail:
    await run_sync(lambda: desk_of(context).write(trials.cancel, request.trial_id))
    await context.prover.advance()
    return await run_sync(get_trial, context, request)
