"""The action that shows remote machines."""

from persona_tasks.features.remote.cluster import ClusterWatch
from persona_tasks.features.remote.contract import Cluster, QueueInfo
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Actions

actions = Actions()


@actions.add(owner="machines.list", repeatable=True)
async def listing(settings: Settings, remote: ClusterWatch) -> Cluster:
    """Which queues have machines."""
    queues = settings.queues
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
