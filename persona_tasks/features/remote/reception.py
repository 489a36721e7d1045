"""What the daemon does when a machine calls. A machine reaches only the tasks that it claimed."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import Claimed, Notes
from persona_tasks.archive.store import Archive
from persona_tasks.capture.formats.account import MAX_REPORT_BYTES
from persona_tasks.contract import ids
from persona_tasks.contract.activity import Activity, Message
from persona_tasks.contract.approvals import Answered, Approval
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import GIB, MIB
from persona_tasks.contract.terms import CaptureState, Status
from persona_tasks.features.remote import agents, claims
from persona_tasks.features.remote.contract import (
    Assignment,
    Claim,
    End,
    Errands,
    Part,
    Progress,
    Sync,
    Upload,
)
from persona_tasks.features.remote.files import place_of
from persona_tasks.features.remote.shared import upload_digest
from persona_tasks.features.remote.site import RemoteSite, Watched, allowed_seconds
from persona_tasks.runner import approvals, messages
from persona_tasks.runner.approvals import Decision
from persona_tasks.runner.folder import RunFolder, Session
from persona_tasks.settings import Settings
from persona_tasks.system.disk import remove_tree, replacing, sync_file, sync_folder, write_at
from persona_tasks.tasks import patches
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tasks.states import ENDING_MOVES, TERMINAL, Move, is_given_up
from persona_tasks.tasks.tracker import change

_ERASED_AT_ONCE = 100
_MESSAGE_CHARS = 500
_PARTS: tuple[Part, ...] = get_args(Part)
_MOST_BYTES = {"report": 3 * MAX_REPORT_BYTES} | dict.fromkeys(("checks", "patch", "bases"), GIB)


class Reception:
    def __init__(
        self, settings: Settings, archive: Archive, scheduler: Scheduler, site: RemoteSite
    ) -> None:
        self.files, self.patches = site.files, site.patches
        self._settings = settings
        self._archive = archive
        self._scheduler = scheduler
        self._tracker = scheduler.tracker
        self._site = site

    async def claim(self, machine_id: str, request: Claim) -> Assignment:
        """It commits before the prompt leaves, and only once, whatever Temporal delivers."""
        task_id, archive = request.task_id, self._archive
        archive.tombstones.refuse(task_id)
        task = archive.task(task_id)
        receipt, prompt = await run_sync(lambda: (task.receipt, task.prompt()))
        starting_patch = await run_sync(patches.starting_patch, archive, receipt)
        wanted = Claimed(task_id, request.claim_id, machine_id, request.name)

        def turn(db: Db) -> None:
            if claims.find(db, task_id) == wanted:
                return
            if self._site.is_closed:
                raise TaskError(Code.HOST_UNAVAILABLE, "The daemon is stopping.")
            row, earlier = rows.get(db, task_id), claims.find(db, receipt.earlier_task_id or "")
            is_open = row.status is Status.QUEUED and not (row.held or row.cancel_requested_at)
            is_open = is_open and task_id not in self._site.stranded
            is_open = is_open and not self._scheduler.holds.of(row.worker)
            if not (receipt.queue and is_open) or (earlier and earlier.machine_id != machine_id):
                raise TaskError(Code.FORBIDDEN, f"{task_id} is not open to this machine's claim.")
            claims.add(db, [wanted])
            change(db, task_id, Move.PREPARE)
            change(db, task_id, Move.START)

        async with self._site.claiming:
            await run_sync(archive.catalogue.write, turn)
        if task.pack.notes.claimed is None:
            reach = request.reaches.get(receipt.worker)
            await run_sync(task.note, Notes(started_at=ids.now(), claimed=wanted, reach=reach))
            with self._in_folder(task_id):
                pass  # the folder tells `stop` of the run when no daemon is there
        if watched := self._site.watched.get(task_id):
            watched.offering.cancel()
        self._note_news(task_id)
        self._tracker.announce()
        return Assignment(
            task_id,
            receipt.worker,
            prompt,
            await run_sync(place_of, archive, receipt),
            receipt.parent_task_id,
            allowed_seconds(receipt, self._settings),
            self._settings.spool_bytes,
            receipt.read_only,
            receipt.origin,
            receipt.isolate,
            receipt.from_task_id,
            starting_patch,
            receipt.check,
            receipt.repairs,
            receipt.model,
            receipt.max_cost_usd,
        )

    async def upload(self, machine_id: str, request: Upload, data: bytes) -> Progress:
        """Only the bytes at the cursor count. For any others, the reply says where that is."""
        task_id, part = request.task_id, request.part
        if (watched := await self._undelivered(machine_id, task_id)) is None:
            return Progress({}, is_delivered=True)
        if await run_sync(upload_digest, task_id, part, request.offset, data) != request.sha256:
            raise TaskError(Code.SOURCE_CHANGED, "The upload fails its SHA-256. Send it again.")
        if request.offset + len(data) > _MOST_BYTES.get(
            part, self._settings.spool_bytes + 64 * MIB
        ):
            raise TaskError(Code.SPOOL_CAPACITY, "The upload is past spool_bytes.")
        async with watched.uploading:
            cursors = await self._cursors(task_id, watched)
            if request.offset == cursors[part] and data:
                await run_sync(self._write, request, data)
                cursors[part] += len(data)
        self._note_news(task_id)
        return Progress(dict(cursors))

    async def end(self, machine_id: str, request: End) -> Progress:
        if (watched := await self._undelivered(machine_id, request.task_id)) is None:
            return Progress({}, is_delivered=True)
        if request.ending.status not in ENDING_MOVES:
            raise TaskError(Code.INVALID, f"No run ends as {request.ending.status}.")
        async with watched.uploading:
            cursors = await self._cursors(request.task_id, watched)
            is_whole = all(cursors[part] >= size for part, size in request.sizes.items())
            if is_whole and await self._undelivered(machine_id, request.task_id):
                await run_sync(self._store_end, request)
        self._note_news(request.task_id)
        return Progress(dict(cursors), is_delivered=is_whole)

    async def sync(self, machine_id: str, request: Sync) -> Errands:
        errands, returned = await run_sync(self._reconcile, machine_id, request)
        for task_id in returned:
            await self._scheduler.reopen(task_id)
        self._site.cluster.hear_machine(machine_id, request)
        files, asked = self.files.take(machine_id), self.patches.take(machine_id)
        return msgspec.structs.replace(errands, files=files, patches=asked)

    def _reconcile(self, machine_id: str, request: Sync) -> tuple[Errands, list[str]]:
        """The machine's errands, and those of its tasks that had been given up."""
        catalogue, stop, answers, returned = self._archive.catalogue, [], [], []
        unseen = {}
        agents.note_machine(catalogue, self._settings, request)
        if request.erased:
            catalogue.write(claims.note_erased, machine_id, request.erased)
        erase = catalogue.read(claims.to_erase, machine_id, _ERASED_AT_ONCE)
        for task_id, asked in request.runs.items():
            claimed, row = catalogue.read(claims.find, task_id), catalogue.read(rows.find, task_id)
            if task_id in self._archive.tombstones:
                erase.append(task_id)
            elif row and claimed and claimed.machine_id == machine_id:
                self._site.hear(task_id)
                if row.cancel_requested_at:
                    stop.append(task_id)
                if is_given_up(row):
                    returned.append(task_id)
                answers += self._mirror_approvals(task_id, asked)
                if due := self._mirror_activity(task_id, request.activities.get(task_id)):
                    unseen[task_id] = due
        return Errands(stop, list(dict.fromkeys(erase)), answers, messages=unseen), returned

    def _mirror_activity(self, task_id: str, activity: Activity | None) -> list[Message]:
        """Put the run's activity here, and return the messages that its runner has not seen."""
        if activity is None or task_id not in self._site.watched:
            return []
        with self._in_folder(task_id) as folder:
            if messages.read_activity(folder) != activity:
                messages.write_activity(folder, activity)
            return messages.posted(folder, but=activity.deliveries)

    def _mirror_approvals(self, task_id: str, asked: list[Approval]) -> list[Answered]:
        """Post the machine's open requests here, and return the owner's answers to them."""
        folder, answers = self._site.folder(task_id), []
        posted = approvals.open_ids(folder)
        for approval_id in posted - {each.approval_id for each in asked}:
            approvals.withdraw(folder, approval_id)
        for approval in asked:
            if decision := approvals.answer_of(folder, approval.approval_id):
                told = (decision is not Decision.DENIED, decision is Decision.ALLOWED_FOR_TASK)
                answers.append(Answered(approval.approval_id, task_id, *told))
            elif approval.approval_id not in posted and task_id in self._site.watched:
                with self._in_folder(task_id):
                    approvals.post(folder, approval)
        return answers

    async def _undelivered(self, machine_id: str, task_id: str) -> Watched | None:
        """None once the daemon has all of the run."""
        self._archive.tombstones.refuse(task_id)
        claimed = await run_sync(self._archive.catalogue.read, claims.find, task_id)
        if claimed is None or claimed.machine_id != machine_id:
            raise TaskError(Code.FORBIDDEN, f"This machine has not claimed {task_id}.")
        row = await self._tracker.row(task_id)
        if row.status in TERMINAL or self._site.folder(task_id).end.exists():
            return None
        if watched := self._site.watched.get(task_id):
            self._site.hear(task_id)  # so that it is not given up in the middle of this call
            return watched
        if row.sealed and row.capture is CaptureState.INCOMPLETE and not is_given_up(row):
            return None
        raise TaskError(Code.HOST_UNAVAILABLE, "The daemon is not ready for it. Try again.")

    async def _cursors(self, task_id: str, watched: Watched) -> dict[Part, int]:
        """Uploads are not synced, so after a restart they go on from what is in the pack."""
        if watched.cursors is None:
            pack = await run_sync(lambda: self._archive.task(task_id).pack)
            watched.cursors = dict.fromkeys(_PARTS, 0)
            watched.cursors["spool"] = pack.notes.cursor or 0
        return watched.cursors

    def _note_news(self, task_id: str) -> None:
        self._site.hear(task_id)
        if watched := self._site.watched.get(task_id):
            watched.wake()

    def _write(self, request: Upload, data: bytes) -> None:
        with self._in_folder(request.task_id) as folder:
            fd = os.open(getattr(folder, request.part), os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                write_at(fd, data, request.offset)
            finally:
                os.close(fd)

    def _store_end(self, request: End) -> None:
        """The parts are durable first, since the machine drops its own on hearing of this."""
        message = request.ending.message and request.ending.message[:_MESSAGE_CHARS]
        with self._in_folder(request.task_id) as folder:
            if request.can_resume:
                folder.session.write_bytes(msgspec.json.encode(Session("remote", can_resume=True)))
            for path in filter(
                Path.exists, (*(getattr(folder, each) for each in _PARTS), folder.session)
            ):
                with path.open("r+b") as file:
                    sync_file(file.fileno())
            sync_folder(folder.path)
            sync_folder(folder.path.parent)
            with replacing(folder.end) as fd:
                ending = msgspec.structs.replace(request.ending, message=message)
                write_at(fd, msgspec.json.encode(ending), 0)

    @contextlib.contextmanager
    def _in_folder(self, task_id: str) -> Iterator[RunFolder]:
        """A forget may remove the folder at any moment, and a late write must not bring it back."""
        folder = self._site.folder(task_id)
        try:
            folder.path.mkdir(mode=0o700, exist_ok=True)
            yield folder
        finally:
            if task_id in self._archive.tombstones:
                remove_tree(folder.path)
                sync_folder(folder.path.parent)
            self._archive.tombstones.refuse(task_id)
