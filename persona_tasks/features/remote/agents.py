"""What kind of worker a remote one is, and what it can reach, as its machine last said."""

import msgspec

from persona_tasks.archive.catalogue.database import Catalogue, Db, get_property, set_property
from persona_tasks.contract.records import Reach
from persona_tasks.features.remote.contract import Sync
from persona_tasks.settings import Settings


def is_agent(db: Db, name: str) -> bool:
    return get_property(db, f"is_agent:{name}") == str(True)


def reach(db: Db, name: str) -> Reach | None:
    stored = get_property(db, f"reach:{name}")
    return msgspec.json.decode(stored, type=Reach) if stored else None


def models(db: Db, name: str) -> tuple[str, ...]:
    return tuple((get_property(db, f"models:{name}") or "").split())


def note_machine(catalogue: Catalogue, settings: Settings, sync: Sync) -> None:
    """Store what a machine says, since a task may be made while it is away."""
    for name, kind in sync.is_agent.items():
        is_served = settings.queue_of(name) in sync.queues
        if is_served and catalogue.read(is_agent, name) != kind:
            catalogue.write(set_property, f"is_agent:{name}", str(kind))
        if is_served and catalogue.read(models, name) != (named := sync.models.get(name, ())):
            catalogue.write(set_property, f"models:{name}", " ".join(named))
        if is_served and name in sync.reaches and catalogue.read(reach, name) != sync.reaches[name]:
            told = msgspec.json.encode(sync.reaches[name]).decode()
            catalogue.write(set_property, f"reach:{name}", told)
