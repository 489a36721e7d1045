"""Finds the task that a request has made already, so that no request runs twice."""

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Origin
from persona_tasks.tasks.intake import Order
from persona_tasks.tasks.states import TERMINAL


class Repeats:
    """A repeat is known by its call's key or, where a host gives none, by its content."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._under_way: dict[str, str] = {}  # the fingerprint of each persona's task

    def find(self, order: Order, receipt: Receipt | None = None) -> str | None:
        """The earlier task, if any. Content is compared only given the new receipt. It blocks."""
        if task_id := _task_with_key(order, self._archive):
            return task_id
        return self._identical(receipt) if receipt and order.is_anonymous else None

    def remember(self, receipt: Receipt) -> None:
        if receipt.origin is Origin.ASSISTANT:
            self._under_way[receipt.task_id] = _fingerprint(receipt)

    def note_ended(self, task_id: str) -> None:
        self._under_way.pop(task_id, None)

    def _identical(self, receipt: Receipt) -> str | None:
        wanted = _fingerprint(receipt)
        for task_id, fingerprint in self._under_way.copy().items():
            if fingerprint == wanted:
                row = self._archive.row(task_id)
                if row.status not in TERMINAL and row.cancel_requested_at is None:
                    return task_id
        return None


def _task_with_key(order: Order, archive: Archive) -> str | None:
    """The task that this request key already made, if any."""
    key = order.caller.request_key
    row = archive.catalogue.read(rows.with_request_key, key) if key else None
    if row is None:
        return None
    try:
        # The digests stay in the pack: kept elsewhere, they could confirm a forgotten prompt.
        earlier = archive.task(row.task_id).receipt
    except TaskError:
        return row.task_id
    if not order.repeats(earlier):
        raise TaskError(
            Code.REQUEST_CONFLICT,
            f"This call id already created {row.task_id} with other arguments. Make a new call.",
        )
    return row.task_id


def _fingerprint(receipt: Receipt) -> str:
    """The same request from another source is another task, which a forget of that source takes."""
    asked = (receipt.request_digest, receipt.options_digest, receipt.workspace)
    return ids.digest(*asked, receipt.parent_session_id, receipt.source_refs)
