"""Gives a pack its row in the catalogue, and keeps that row up with it."""

import msgspec

from persona_tasks.archive import provenance
from persona_tasks.archive.budget import used_bytes
from persona_tasks.archive.catalogue import excerpts, rows, spending
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.file import Pack
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import CaptureState, Status
from persona_tasks.system.projects import project_key


def counters(pack: Pack) -> dict[str, int]:
    """The catalogue columns that follow the pack."""
    return {
        "sealed": pack.sealed,
        "pack_bytes": pack.end,
        "used_bytes": used_bytes(pack.totals),
        "largest_bytes": pack.totals.largest_bytes,
        "document_count": pack.totals.documents,
        "event_count": pack.totals.events,
    }


def _following(pack: Pack) -> dict[str, object]:
    notes = pack.notes
    results = {"patch_state": notes.patch, "check_state": notes.check}
    states = {column: note.state for column, note in results.items() if note}
    return {**counters(pack), **states, **_settled(notes)}


def _settled(notes: Notes) -> dict[str, object]:
    """No supervisor follows an imported or a pruned task, so its pack alone has its state."""
    ending = notes.ending
    if ending is None or (notes.imported is None and notes.kept is None):
        return {}
    return {
        "status": ending.status if notes.kept is None else Status.PRUNED,
        "stop_reason": ending.stop_reason,
        "error_code": ending.error_code,
        "updated_at": notes.ended_at,
        "capture": CaptureState.COMPLETE if notes.kept is None else CaptureState.INCOMPLETE,
    }


def first_row(receipt: Receipt, *, has_started: bool = False) -> TaskRow:
    return TaskRow(
        task_id=receipt.task_id,
        request_key=receipt.request_key,
        session_id=receipt.session_id,
        parent_session_id=receipt.parent_session_id,
        origin=receipt.origin,
        provenance=receipt.provenance,
        worker=receipt.worker,
        created_at=receipt.created_at,
        updated_at=receipt.created_at,
        shares_history=receipt.shares_history,
        held=receipt.critical and not has_started,
        project=project_key(receipt.workspace),
    )


def list_pack(db: Db, /, pack: Pack, **columns: object) -> None:
    """Add a pack's row as `queued`. Its supervisor then finds out what really became of it."""
    receipt = pack.notes.receipt
    assert receipt is not None
    row = first_row(receipt, has_started=pack.notes.started_at is not None)
    rows.insert(
        db, msgspec.structs.replace(row, **_following(pack) | columns | _settled(pack.notes))
    )
    provenance.link(db, provenance.sources_of(pack.notes), receipt.task_id)
    # A host names this session as the source of whatever it retained from the task.
    provenance.link(db, [receipt.task_id], provenance.conversation_node(receipt.session_id))
    excerpts.add(db, pack.task_id, pack.notes.retained or ())
    provenance.expose(db, receipt.task_id, receipt.lesson_ids)
    spending.note(db, pack.notes)


def follow_pack(db: Db, pack: Pack) -> bool:
    """False if the task has been revoked meanwhile."""
    is_live = rows.update(db, pack.task_id, **_following(pack))
    if is_live:
        excerpts.add(db, pack.task_id, pack.notes.retained or ())
        spending.note(db, pack.notes)
    return is_live
