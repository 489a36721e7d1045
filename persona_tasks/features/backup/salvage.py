"""Writes ledger and catalogue anew from whatever can still be read. The caller holds the lock."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import excerpts, pruning, rows, spending
from persona_tasks.archive.catalogue.database import (
    Catalogue,
    Db,
    set_property,
)
from persona_tasks.archive.catalogue.listing import list_pack
from persona_tasks.archive.catalogue.old import from_old
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.fullness import LIMITS, stored_limits
from persona_tasks.archive.ledger import Forgetting, read_ledger, write_ledger
from persona_tasks.archive.pack.file import Pack, load_pack
from persona_tasks.archive.tombstones import applied_records
from persona_tasks.capture.collect import missing_for_good
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import Limits
from persona_tasks.contract.terms import CaptureState, Status
from persona_tasks.daemon.lock import finish_salvage, salvage_stages
from persona_tasks.daemon.plugin import plugin_classes
from persona_tasks.home import Home
from persona_tasks.system.disk import remove_tree, sync_folder, tree_bytes


def salvage(home: Home) -> list[str]:
    """Returns what could not be recovered, in words."""
    records, had_ledger = all_forgets(home, []), home.ledger.exists()
    old_rows = {row.task_id: row for row in from_old(home, rows.select, "") or ()}
    limits = from_old(home, stored_limits)
    forgotten = {node for record in records for node in record.nodes}
    task_ids = {*home.pack_ids(), *old_rows} - forgotten
    write_ledger(home.ledger, records)
    remove_tree(home.search)  # a pack may have been exchanged under it

    draft, ready = salvage_stages(home)
    with contextlib.closing(Catalogue(draft)) as catalogue:
        losses = catalogue.write(_fill, home, task_ids, old_rows, limits)
    draft.rename(ready)  # from here on, a crash finishes the salvage
    sync_folder(home.path)
    finish_salvage(home)
    if limits is None:
        losses.append(
            "The budgets are back at their defaults. Set them with `persona-tasks limits`."
        )
    if not (had_ledger or old_rows):
        losses.append("The ledger was missing. What was forgotten can return with an old backup.")
    if not old_rows:
        losses.append(
            "A task whose pack is missing cannot be noticed. Cancel requests and the receipts of "
            "pruned tasks are lost, and so are forgets that a remote machine has yet to carry out."
        )
    return losses


def all_forgets(home: Home, others: Iterable[Forgetting]) -> list[Forgetting]:
    """The home's forgets and `others`, oldest first. Raises if one is known to be lost."""
    own = read_ledger(home.ledger.read_bytes()) if home.ledger.exists() else None
    applied = from_old(home, applied_records)
    found = [*(own.records if own else ()), *(applied or ()), *others]
    records = {record.forget_id: record for record in found}
    cannot_tell = own and not own.has_header and applied is None
    if cannot_tell or (own and len(records) < len(own.records) + own.lost):
        raise TaskError(
            Code.STORAGE,
            f"{home.ledger} may have lost a forget that nothing else records. Put a good copy in "
            "its place. Or, if you accept that what it forgot can return, delete it and try again.",
        )
    return sorted(records.values(), key=lambda record: record.at)


def _fill(
    db: Db, home: Home, task_ids: set[str], old_rows: dict[str, TaskRow], limits: Limits | None
) -> list[str]:
    set_property(db, LIMITS, msgspec.json.encode(limits or Limits()).decode())
    excerpts.renumber(db)
    ages, losses = {}, []
    for task_id in sorted(task_ids):
        pack, old = _readable(home.pack(task_id), task_id, old_rows), old_rows.get(task_id)
        losses += _losses(task_id, pack, old)
        if source := (pack and pack.notes.receipt) or old:
            ages[task_id] = source.created_at
    whole, notes = set(), []
    for task_id in sorted(ages, key=ages.__getitem__):
        if pack := _readable(home.pack(task_id), task_id, old_rows):
            list_pack(db, pack, **_state(home, pack, old_rows.get(task_id)))
            notes.append(pack.notes)
            whole.update([] if pack.damage else [task_id])
        else:  # its receipt still refuses a replay
            rows.insert(db, old_rows[task_id])
    _keep_forgettable(db, home, hurt=ages.keys() - whole)
    spending.carry_over(db, from_old(home, spending.every) or [])
    for task_id, spans in (from_old(home, pruning.unfinished) or {}).items():
        pruning.begin(db, task_id, spans)
    for plugin in plugin_classes().values():
        losses += plugin.on_salvage(db, home, notes)
    return losses


def _losses(task_id: str, pack: Pack | None, old: TaskRow | None) -> list[str]:
    if old and old.status is Status.PRUNED and (pack or not old.pack_bytes):
        return []
    if pack is None:
        return [f"The pack of {task_id} is missing or unreadable."]
    if old and not pack.damage and pack.sealed == old.sealed and pack.end < old.pack_bytes:
        return [f"The pack of {task_id} lacks its latest snapshots or excerpts."]
    return []


def _keep_forgettable(db: Db, home: Home, hurt: set[str]) -> None:
    """What a pack no longer tells may still be in a host's memory, or have led to other tasks."""
    for source, derived in from_old(home, provenance.edges) or ():
        provenance.link(db, [source], derived)
    listed = excerpts.every(db)
    for record_id, task_id in (from_old(home, excerpts.every) or {}).items():
        if task_id in hurt:
            excerpts.add(db, task_id, [record_id])
        elif record_id not in listed:
            excerpts.revoke(db, [record_id])


def _readable(path: Path, task_id: str, old_rows: dict[str, TaskRow]) -> Pack | None:
    try:
        pack = load_pack(path, task_id, repair=False)
        # A sealed pack that ends with a whole commit is sound, even if it is from a backup.
        if not (pack.sealed and pack.end == path.stat().st_size):
            pack = load_pack(path, task_id, old_rows.get(task_id), repair=False)
    except (TaskError, OSError):
        return None
    return pack if pack.notes.receipt else None


def _state(home: Home, pack: Pack, old: TaskRow | None) -> dict[str, object]:
    """A task that is not sealed becomes `unknown`, so that only evidence can move it on."""
    state: dict[str, object] = {
        "status": Status.UNKNOWN,
        "cancel_requested_at": old and old.cancel_requested_at,
        "run_bytes": tree_bytes(home.runs / pack.task_id),
    }
    if pack.sealed and (ending := pack.notes.ending):
        missing = missing_for_good(pack, ending)
        state |= {
            "status": ending.status,
            "stop_reason": ending.stop_reason,
            "error_code": ending.error_code,
            "updated_at": pack.notes.ended_at,
            "capture": CaptureState.INCOMPLETE if missing else CaptureState.COMPLETE,
            "capture_error": missing,
        }
    if pack.damage and old:  # or the next opening would take the damage for a torn write
        state |= {"pack_bytes": old.pack_bytes, "sealed": old.sealed}
    return state
