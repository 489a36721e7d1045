"""What a forget asks of the features that keep anything derived from a task."""

from collections.abc import Collection

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.forgetting import Reach, Targets, Unfinished


class ForgetHooks:
    """Each does nothing unless a feature's plugin overrides it. Those not async run in a thread."""

    def has_record(self, db: Db, node: str) -> bool:
        """Whether a target that is no task names one of the feature's records, or did."""
        return False

    def is_work(self, node: str) -> bool:
        """Whether the node is one of the feature's records, written in some conversation."""
        return False

    def exposed_tasks(self, db: Db, nodes: Collection[str]) -> set[str]:
        """The tasks that hold words of these nodes, without deriving from them."""
        return set()

    def needs_owner(self, db: Db, nodes: Collection[str]) -> bool:
        """Whether a persona may not forget these by itself."""
        return False

    def ask_owner(self, targets: Targets, seeds: Collection[str]) -> bool:
        """Keep a persona's request for the owner to decide. False if the feature cannot."""
        return False

    def describe(self, reach: Reach, nodes: Collection[str]) -> Reach:
        """Add the feature's part to a preview or a receipt."""
        return reach

    def erase_words(self, task_ids: list[str]) -> None:
        """Remove what the feature keeps of these tasks outside the catalogue."""

    def before_compaction(self) -> None:
        """Finish with the records that the catalogue's triggers could not erase by themselves."""

    async def until_erased(self, task_ids: list[str]) -> None:
        """Wait a moment for an erasure that happens elsewhere."""

    def unfinished(self, reach: Reach) -> list[Unfinished]:
        return []
