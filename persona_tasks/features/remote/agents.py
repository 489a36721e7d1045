"""Whether a remote worker is an agent or a plain program, as its machine last said."""

from persona_tasks.archive.catalogue.database import Catalogue, Db, get_property, set_property
from persona_tasks.features.remote.contract import Sync
from persona_tasks.settings import Settings


def is_agent(db: Db, name: str) -> bool:
    return get_property(db, f"is_agent:{name}") == str(True)


def note_machine(catalogue: Catalogue, settings: Settings, sync: Sync) -> None:
    """Store what a machine says, since a task may be made while it is away."""
    for name, kind in sync.is_agent.items():
        is_served = settings.queue_of(name) in sync.queues
        if is_served and catalogue.read(is_agent, name) != kind:
            catalogue.write(set_property, f"is_agent:{name}", str(kind))
