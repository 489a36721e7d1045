"""Whose lessons apply in a folder."""

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.system.projects import project_of, with_parents


def around(folder: str | None) -> set[str]:
    """The folder, its project, and all that encloses either."""
    return {*with_parents(folder), *with_parents(folder and project_of(folder))}


def scopes_at(db: Db, folder: str | None) -> list[str]:
    """The projects whose lessons apply in a folder: its own, and those that enclose it.

    A lesson may name any folder of its project, as when the repository was made after it.
    """
    if not (here := around(folder)):
        return []
    named = db.execute("SELECT DISTINCT scope_id FROM lessons WHERE scope_id GLOB '/*'")
    return [*here, *(each for (each,) in named if project_of(each) in here)]
