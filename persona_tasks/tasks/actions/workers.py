"""What `inspect` tells of a worker, and the action that lifts its wait for a provider's limit."""

from anyio.to_thread import run_sync
from msgspec import UNSET

from persona_tasks.archive.store import Archive
from persona_tasks.contract import replies, requests
from persona_tasks.settings import Settings
from persona_tasks.tasks import models
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.choice import choose_worker
from persona_tasks.tasks.scheduler import Scheduler

_NAMED_MODELS = 24

actions = Actions()


@actions.add(owner="workers.resume", repeatable=True)
async def resume(
    settings: Settings, archive: Archive, scheduler: Scheduler, request: requests.OneWorker
) -> replies.WorkerInfo:
    """Start a worker's queued tasks without waiting for its provider's limit to reset."""
    name = choose_worker(request.worker, settings)
    await scheduler.holds.lift_limit(name)
    scheduler.slots.grant()
    return await run_sync(describe, name, settings, archive, scheduler)


def describe(
    name: str, settings: Settings, archive: Archive, scheduler: Scheduler
) -> replies.WorkerInfo:
    worker, site = settings.workers[name], scheduler.sites.of_worker(name)
    reason, reach, hold = site.problem(name), site.reach(name), scheduler.holds.of(name)
    choices = site.models(name) or archive.catalogue.read(models.offered, name)
    local = settings.local_workers.get(name)
    return replies.WorkerInfo(
        name,
        worker.description or worker.default_description,
        available=reason is None,
        sandboxed=bool(reach and reach.sandboxed),
        reach=reach.in_words() if reach else UNSET,
        reason=reason or (hold.message if hold else UNSET),
        models=list(choices[:_NAMED_MODELS]) or UNSET,
        models_complete=False if choices[_NAMED_MODELS:] else UNSET,
        max_cost_usd=(local and local.max_cost_usd) or UNSET,
        limit=(hold and hold.limit) or UNSET,
    )
