"""Builds a task's card from its row and its pack's notes, without reading any document."""

import contextlib
from collections import Counter

from msgspec import UNSET, UnsetType, structs

from persona_tasks.archive.budget import OVER_BUDGET, used_bytes
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.file import damaged
from persona_tasks.archive.pack.layout import Notes, Totals
from persona_tasks.archive.store import Archive
from persona_tasks.archive.task import BRIEFING_ORDINAL
from persona_tasks.capture import results
from persona_tasks.capture.ranges import read_range
from persona_tasks.contract import ids
from persona_tasks.contract.activity import Activity
from persona_tasks.contract.errors import Code, TaskError, storage_error
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Ending, Reach
from persona_tasks.contract.replies import (
    Capture,
    Card,
    CheckFacts,
    OwnerCard,
    PatchFacts,
    Report,
    SentMessage,
    Summary,
    extend,
)
from persona_tasks.contract.terms import CaptureState, CheckState, Delivery, Status
from persona_tasks.runner import upgrades
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.patches.comparing import MOST_CHANGED_BYTES
from persona_tasks.system.projects import project_of
from persona_tasks.tasks import messages
from persona_tasks.tasks.holds import Holds
from persona_tasks.tasks.room import needed_limits
from persona_tasks.tasks.sites import Sites
from persona_tasks.tasks.states import has_ended
from persona_tasks.tasks.tracker import StatusTracker


class Cards:
    """Its methods block."""

    def __init__(
        self, archive: Archive, tracker: StatusTracker, sites: Sites, holds: Holds
    ) -> None:
        self._holds = holds
        self._archive = archive
        self._tracker = tracker
        self._sites = sites

    def card(self, task_id: str) -> Card:
        archive, attention = self._archive, self._tracker.attention(task_id)
        activity = self._tracker.activity(task_id)
        # The row is read first: whatever it says is finished is then in the pack too.
        row = archive.row(task_id)
        notes, totals, fault = _pack_facts(archive, task_id)
        if task_id in archive.tombstones:
            return _bare_card(row, Status.REVOKED, Code.SOURCE_REVOKED)
        if row.status is Status.PRUNED:
            return _bare_card(row, Status.PRUNED, Code.PRUNED)
        ending = notes.ending if has_ended(row.status, row.capture) else None
        report = notes.report if row.status is Status.COMPLETED else None

        def document(ordinal: int | None) -> str | None:
            return None if ordinal is None else ids.document_id(task_id, ordinal)

        receipt, summary, reach = notes.receipt, None, self.reach(notes, row.status)
        is_briefed = receipt and receipt.lesson_ids
        message = fault.message if fault else ending.message if ending else None
        hold = self._holds.of(row.worker) if row.status is Status.QUEUED else None
        message = message or (hold.message if hold else None)
        told = notes.ending or activity
        cap = told.max_cost_usd or (receipt and receipt.max_cost_usd)
        if row.status is Status.QUEUED and receipt and not receipt.queue:
            message = message or upgrades.queue_problem()
        if ending and row.capture is CaptureState.HALTED and not notes.patch:
            message = " ".join(filter(None, [message, self._without_patch(row)])) or None
        if report:
            summary = Summary(
                report.summary, report.truncated, ids.document_id(task_id, report.ordinal)
            )
        return Card(
            task_id=task_id,
            session_id=row.session_id,
            parent_session_id=row.parent_session_id,
            origin=row.origin,
            provenance=row.provenance,
            title=receipt.title if receipt else None,
            worker=row.worker,
            workspace=(receipt and receipt.workspace) or UNSET,
            status=row.status,
            stop_reason=row.stop_reason,
            error_code=row.error_code,
            error_message=message or UNSET,
            created_at=row.created_at,
            updated_at=row.updated_at,
            document_count=max(totals.documents, row.document_count),
            result_document_id=summary.document_id if summary else None,
            structured_result_document_id=document(notes.ending_ordinal),
            transcript_document_id=document(notes.transcript_ordinal),
            capture=Capture(
                after_seq=max(totals.events, row.event_count),
                complete=row.capture is CaptureState.COMPLETE and fault is None,
                prompt_document_id=document(0),
                error_code=fault.code if fault else row.capture_error,
            ),
            summary=summary,
            isolated=notes.is_isolated or UNSET,
            patch=_patch(notes, task_id),
            left_out=(notes.patch and notes.patch.left_out) or UNSET,
            check=_check(notes, task_id, has_ended=has_ended(row.status, row.capture)),
            attention=(not ending and attention) or UNSET,
            after_task_id=(receipt and receipt.parent_task_id) or UNSET,
            from_task_id=(receipt and receipt.from_task_id) or UNSET,
            source_session_id=notes.imported.session_id if notes.imported else UNSET,
            parent_task_id=(notes.imported and notes.imported.parent_task_id) or UNSET,
            model=told.model or (receipt and receipt.model) or UNSET,
            usage=told.usage,
            max_cost_usd=cap or UNSET,
            cost_warning=_cost_warning(told) or UNSET,
            progress=(row.status is Status.RUNNING and activity.progress) or UNSET,
            messages=dict(Counter(_deliveries(notes, activity))) or UNSET,
            limit=(hold.limit if hold else ending and ending.limit) or UNSET,
            held_until=hold.until if hold else UNSET,
            sandboxed=bool(reach and reach.sandboxed),
            redactions=sum(
                each.redactions for each in (receipt, ending, notes.patch, notes.check) if each
            )
            + sum(each.redactions for each in (notes.messages or {}).values())
            + (notes.file_redactions or 0),
            moved_aside=(ending and ending.moved_aside) or UNSET,
            needed_limits=needed_limits(archive, row) or UNSET,
            forgotten_source_in_context=bool(receipt and receipt.forgotten_source_in_context)
            or UNSET,
            remote=self._sites.of_task(receipt).whereabouts(receipt, row.status)
            if receipt
            else UNSET,
            ring_id=(receipt and receipt.ring_id) or UNSET,
            briefing_document_id=ids.document_id(task_id, BRIEFING_ORDINAL)
            if is_briefed
            else UNSET,
            recall_failed=bool(receipt and receipt.recall_failed) or UNSET,
        )

    def with_report(self, task_id: str, chars: int, *, is_masked: bool) -> Card:
        """Its card, with the first `chars` characters of any report."""
        card = self.card(task_id)
        if chars and card.result_document_id:
            with contextlib.suppress(TaskError):  # `read` will name the damage
                task = self._archive.task(task_id)
                found, text = read_range(
                    task, card.result_document_id, 0, chars, is_masked=is_masked
                )
                if text is not None:
                    is_whole = len(text) == found.chars
                    report = Report(text, is_whole, None if is_whole else len(text))
                    return structs.replace(card, report=report)
        return self.card(task_id) if task_id in self._archive.tombstones else card

    def reach(self, notes: Notes, status: Status) -> Reach | None:
        """What its worker was started with, or before that what it would be."""
        receipt = notes.receipt
        if receipt and not notes.reach and status in (Status.QUEUED, Status.PREPARED):
            return self._sites.of_task(receipt).reach(receipt.worker)
        return notes.reach

    def obstacle_to_messages(self, task_id: str) -> str | None:
        row, task = self._archive.row(task_id), self._archive.task(task_id)
        # Until its machine has called, a remote worker may be anything.
        site = self._sites.of_task(task.receipt)
        is_agent = site.is_agent(row.worker) or bool(
            task.receipt.queue and not site.reach(row.worker)
        )
        activity = self._tracker.activity(task_id)
        return messages.obstacle(row, task.pack.notes, activity, is_agent=is_agent)

    def sent(self, task_id: str) -> list[SentMessage]:
        activity, notes = self._tracker.activity(task_id), self._archive.task(task_id).pack.notes
        return [
            SentMessage(
                ids.document_id(task_id, note.ordinal),
                note.author,
                note.sent_at,
                messages.delivery_of(number, notes, activity),
                note.parent_session_id,
                note.source_refs,
            )
            for number, note in (notes.messages or {}).items()
        ]

    def _without_patch(self, row: TaskRow) -> str | None:
        folder = RunFolder(self._archive.home.runs / row.task_id)
        if not results.has_patch(folder):
            return None
        kept = f"Its copy stays in {folder.copy.tree}" if folder.copy.is_whole else "It is kept"
        cause = f"could not be made or stored ({row.capture_error}); daemon.log has why"
        advice = "mend that"
        if row.capture_error in OVER_BUDGET:
            cause = f"is past the budget, or its files hold over {MOST_CHANGED_BYTES // MIB} MiB"
            advice = "raise the budget or delete files"
        collect = f"persona-tasks collect {row.task_id}"
        return f"The patch {cause}. {kept}. The owner can {advice}, then run: {collect}"

    def owner_card(self, task_id: str) -> OwnerCard:
        row = self._archive.row(task_id)
        notes, totals, fault = _pack_facts(self._archive, task_id)
        workspace = notes.receipt.workspace if notes.receipt else None
        return extend(
            self.card(task_id),
            OwnerCard,
            used_bytes=row.used_bytes if fault else used_bytes(totals),
            started_at=notes.started_at,
            ended_at=notes.ended_at,
            capture_halted=row.capture is CaptureState.HALTED,
            project=workspace and project_of(workspace),
        )


def _deliveries(notes: Notes, activity: Activity) -> list[Delivery]:
    return [messages.delivery_of(number, notes, activity) for number in notes.messages or ()]


def _cost_warning(told: Ending | Activity) -> str | None:
    """A worker that still runs may yet report."""
    if not told.max_cost_usd or (told.usage and told.usage.cost_usd):
        return None
    if told.usage:
        return "The price of its model is unknown, so its cap does not hold."
    return (
        "Its worker reported no usage, so its cap did not hold."
        if isinstance(told, Ending)
        else None
    )


def _patch(notes: Notes, task_id: str) -> PatchFacts | UnsetType:
    if (note := notes.patch) is None:
        return UNSET
    document_id = ids.document_id(task_id, note.ordinal)
    return PatchFacts(document_id, note.files, note.added, note.removed, note.state)


def _check(notes: Notes, task_id: str, *, has_ended: bool) -> CheckFacts | UnsetType:
    """Its state is final only with the task, since a repair may follow a failure."""
    note, ending = notes.check, notes.ending
    if not (notes.receipt and notes.receipt.check):
        return UNSET
    if note is None and has_ended and not (ending and ending.status is Status.COMPLETED):
        return UNSET
    attempts, ordinal = (note.attempts, note.ordinal) if note else (0, None)
    output = None if ordinal is None else ids.document_id(task_id, ordinal)
    if not has_ended:
        return CheckFacts(CheckState.RUNNING, None, output, attempts)
    if note is None or note.state is CheckState.RUNNING:
        return CheckFacts(CheckState.BROKEN, None, None, attempts, "The check left no verdict.")
    return CheckFacts(note.state, note.exit_code, output, attempts, note.problem or UNSET)


def _bare_card(row: TaskRow, status: Status, why_empty: Code) -> Card:
    kept = ("task_id", "session_id", "parent_session_id", "origin", "provenance", "worker")
    return Card(
        **{name: getattr(row, name) for name in kept},
        status=status,
        stop_reason=row.stop_reason if status is Status.PRUNED else None,
        error_code=row.error_code if status is Status.PRUNED else None,
        created_at=row.created_at,
        updated_at=row.updated_at,
        document_count=0,
        capture=Capture(0, False, None, why_empty),
    )


def _pack_facts(archive: Archive, task_id: str) -> tuple[Notes, Totals, TaskError | None]:
    """A task with a damaged pack still has a card, which names the damage."""
    try:
        pack = archive.task(task_id).pack
    except TaskError as error:
        return Notes(), Totals(), error
    except OSError as error:
        return Notes(), Totals(), storage_error(error)
    return pack.notes, pack.totals, damaged(task_id, pack.damage) if pack.damage else None
