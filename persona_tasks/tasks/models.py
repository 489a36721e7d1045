"""The models that each worker's agent last offered. Only a session tells them."""

from persona_tasks.archive.catalogue.database import Catalogue, Db, get_property, set_property


def offered(db: Db, worker: str) -> tuple[str, ...]:
    return tuple((get_property(db, f"offered_models:{worker}") or "").split())


def note_offered(catalogue: Catalogue, worker: str, names: tuple[str, ...]) -> None:
    if catalogue.read(offered, worker) != names:
        catalogue.write(set_property, f"offered_models:{worker}", " ".join(names))
