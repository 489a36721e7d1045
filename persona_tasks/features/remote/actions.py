"""The action that shows remote machines."""

from persona_tasks.contract.requests import Nothing
from persona_tasks.features.remote.contract import Cluster, QueueInfo
from persona_tasks.tasks.context import Context


async def listing(context: Context, _: Nothing) -> Cluster:
    remote, queues = context.scheduler.remote, context.settings.queues
    if queues:
        await remote.check_temporal()
    machines = remote.machines()
    return Cluster(
        [
            QueueInfo(
                queue,
                workers,
                [each.name for each in machines if each.is_present and queue in each.queues],
                remote.queue_problem(queue),
            )
            for queue, workers in queues.items()
        ],
        machines,
    )
