"""The budgets: four for delegations, and two for imported sessions."""

from msgspec import structs

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Shape

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

RANGES = {
    "max_tasks": (1, 1_048_576),
    "max_archive_bytes": (MIB, 1024 * GIB),
    "max_task_bytes": (64 * KIB, 4 * GIB),
    "max_document_bytes": (64 * KIB, GIB),
    "max_import_tasks": (1, 1_048_576),
    "max_import_bytes": (64 * KIB, 1024 * GIB),
}


class Limits(Shape, frozen=True):
    max_tasks: int = 4096
    max_archive_bytes: int = GIB
    max_task_bytes: int = 64 * MIB
    max_document_bytes: int = 64 * MIB
    max_import_tasks: int = 65_536
    max_import_bytes: int = 16 * GIB

    def check(self) -> None:
        for field in structs.fields(self):
            low, high = RANGES[field.name]
            if not low <= getattr(self, field.name) <= high:
                raise TaskError(Code.LIMITS, f"Set {field.encode_name} from {low:,} to {high:,}.")
        if not self.max_document_bytes <= self.max_task_bytes <= self.max_archive_bytes:
            raise TaskError(
                Code.LIMITS,
                f"Keep maxDocumentBytes ({self.max_document_bytes:,}) <= maxTaskBytes "
                f"({self.max_task_bytes:,}) <= maxArchiveBytes ({self.max_archive_bytes:,}); "
                "one call can change several.",
            )
