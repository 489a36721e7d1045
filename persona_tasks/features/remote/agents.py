"""Whether a worker is an agent or a plain program. Of a remote one, only its machine knows."""

from persona_tasks.archive.catalogue.database import Catalogue, Db, get_property, set_property
from persona_tasks.features.remote.contract import Sync
from persona_tasks.settings import AcpWorker, DshWorker, Settings


def is_agent(db: Db, settings: Settings, name: str) -> bool:
    if settings.queue_of(name):
        return get_property(db, f"is_agent:{name}") == str(True)
    return isinstance(settings.workers.get(name), AcpWorker | DshWorker)


def note_machine(catalogue: Catalogue, settings: Settings, sync: Sync) -> None:
    """It is stored, since a task may be made while its machine is away."""
    for name, kind in sync.is_agent.items():
        is_served = settings.queue_of(name) in sync.queues
        if is_served and catalogue.read(is_agent, settings, name) != kind:
            catalogue.write(set_property, f"is_agent:{name}", str(kind))
