"""Decides whether new data fits the byte budgets. It evicts nothing to make room."""

import threading
from collections.abc import Sequence

from persona_tasks.archive.pack.layout import Totals
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB, Limits

ENTRY_BYTES = 8  # more than a document's entry takes in a sealed pack's compressed index

PRUNE = "persona-tasks prune --older-than 30d"
MAKE_ROOM = f"The owner can run `{PRUNE}`, or raise it with `persona-tasks limits`."
OVER_BUDGET = (Code.CAPACITY, Code.ARCHIVE_CAPACITY, Code.DOCUMENT_CAPACITY)

_RAISE_IT = "The owner can raise it with `persona-tasks limits`."
_TASK_REPORT_ROOM = MIB
_ARCHIVE_REPORT_ROOM = 8 * MIB


def used_bytes(totals: Totals) -> int:
    return totals.content_bytes + ENTRY_BYTES * totals.documents


class Budget:
    def __init__(self, limits: Limits, used: int) -> None:
        self.limits = limits
        self.used = used
        self._lock = threading.Lock()

    def adjust(self, change: int) -> None:
        with self._lock:
            self.used += change

    def take(
        self,
        sizes: Sequence[int],
        task_used: int,
        *,
        report_due: bool = True,
        all_or_none: bool = False,
    ) -> int:
        """Charge for as many of the documents as fit, in order, and return how many.

        Raises if not even the first fits. The last eighth of a budget (up to a fixed size) is
        left for reports, which are never refused, so that one of ordinary size stays within it.
        """
        with self._lock:
            limits = self.limits
            task_room = limits.max_task_bytes - task_used
            archive_room = limits.max_archive_bytes - self.used
            archive_room -= min(limits.max_archive_bytes // 8, _ARCHIVE_REPORT_ROOM)
            if report_due:
                task_room -= min(limits.max_task_bytes // 8, _TASK_REPORT_ROOM)
            room, cost, count = min(task_room, archive_room), 0, 0
            for size in sizes:
                if size > limits.max_document_bytes or cost + size + ENTRY_BYTES > room:
                    break
                cost += size + ENTRY_BYTES
                count += 1
            if count < (len(sizes) if all_or_none else 1):
                raise self._refusal(sizes[count], task_room - cost)
            self.used += cost
            return count

    def _refusal(self, size: int, task_room: int) -> TaskError:
        limits = self.limits
        if size > limits.max_document_bytes:
            code, name = Code.DOCUMENT_CAPACITY, f"maxDocumentBytes ({limits.max_document_bytes:,})"
        elif size + ENTRY_BYTES > task_room:
            code, name = Code.CAPACITY, f"maxTaskBytes ({limits.max_task_bytes:,})"
        else:
            code, name = Code.ARCHIVE_CAPACITY, f"maxArchiveBytes ({limits.max_archive_bytes:,})"
        advice = MAKE_ROOM if code is Code.ARCHIVE_CAPACITY else _RAISE_IT
        return TaskError(code, f"{size:,} more bytes do not fit within {name}. {advice}")
