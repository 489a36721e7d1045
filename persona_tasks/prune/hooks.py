"""What pruning asks of the features."""

from collections.abc import Collection

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import Span


class PruneHooks:
    """Each does nothing unless a feature's plugin overrides it. They run in a thread."""

    def tasks_in_use(self, db: Db) -> set[str]:
        """Ended tasks that the feature has yet to read."""
        return set()

    def cited_ranges(self, db: Db, task_ids: Collection[str]) -> list[tuple[str, Span]]:
        """The ranges of these tasks that the feature's records point to."""
        return []

    def on_prune(self, db: Db, task_id: str) -> None:
        """Drop the feature's rows about a task. In the transaction that prunes it."""

    def erase_words(self, task_ids: list[str]) -> None:
        """Remove what the feature keeps of these tasks outside the catalogue."""
