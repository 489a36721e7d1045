"""Turns a request into a receipt: who asked, for which worker, and in which folder."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.provenance import conversation_node, message_node, record_node
from persona_tasks.archive.store import Archive, source_forgotten
from persona_tasks.archive.tombstones import Tombstones
from persona_tasks.contract import ids
from persona_tasks.contract.attachments import Attachment
from persona_tasks.contract.caller import Caller, SourceRef
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.requests import NewTask
from persona_tasks.contract.terms import Origin, Provenance
from persona_tasks.settings import Settings
from persona_tasks.system.tokens import mask
from persona_tasks.tasks.choice import (
    choose_worker,
    choose_workspace,
    owners_workspace,
    refuse_foreign,
    remote_workspace,
)
from persona_tasks.tasks.follow_up import built_on, inherited

REPLAY_WORKER = "replay"
_DEFAULT_TITLE_CHARS = 60
_MAIN_ARGUMENTS = ("prompt", "title", "workspace", "worker", "timeout_seconds", "after_task_id")


@dataclass(frozen=True)
class Draft:
    """A task that is about to be stored. `along` writes in the same transaction as its row."""

    receipt: Receipt
    briefing: str = ""
    along: Callable[[Db], object] = lambda _: None
    attachments: tuple[Attachment, ...] = ()

    def also_writing(self, more: Callable[[Db], object]) -> Self:
        return dataclasses.replace(self, along=lambda db: (self.along(db), more(db)))


@dataclass(frozen=True)
class Order:
    request: NewTask
    caller: Caller
    origin: Origin
    recording: str | None = None
    complete: Callable[[Receipt], Draft] = Draft  # a feature's chance to add to the task
    environment: dict[str, str] = field(default_factory=dict)  # a local caller's toolchains
    redactions: int = 0  # how many secrets were taken out of the request

    @property
    def request_digest(self) -> str:
        return ids.digest(*(getattr(self.request, name) for name in _MAIN_ARGUMENTS))

    @property
    def options_digest(self) -> str:
        """Of every other argument that was given and changes the task, whatever is added later."""
        options = {
            argument.name: value
            for argument in structs.fields(self.request)
            if argument.name not in (*_MAIN_ARGUMENTS, "wait_seconds", "report_chars")
            and (value := getattr(self.request, argument.name)) != argument.default
        }
        return ids.digest(sorted(options.items()))

    def repeats(self, earlier: Receipt) -> bool:
        if earlier.options_digest is None:  # of its options, such a receipt shows only this one
            same_options = earlier.critical == self.request.critical
        else:
            same_options = earlier.options_digest == self.options_digest
        return same_options and earlier.request_digest == self.request_digest

    @property
    def is_anonymous(self) -> bool:
        """A persona's call whose repeats can be told only by their content."""
        return self.origin is Origin.ASSISTANT and self.caller.call_id is None


def draft_receipt(order: Order, settings: Settings, archive: Archive) -> Receipt:
    request, caller = order.request, order.caller
    _refuse_senseless(request)
    if caller.source_refs:
        provenance = Provenance.MESSAGE
    else:
        provenance = Provenance.SESSION if caller.session_id else Provenance.NONE
    kept_refs, kept_record_ids = unforgotten(caller, archive.tombstones)
    worker, workspace = _worker_and_workspace(order, settings, archive)
    task_id, given = ids.mint("task"), (caller.refs, caller.source_record_ids or ())
    queue = None if order.recording else settings.queue_of(worker)
    return Receipt(
        task_id=task_id,
        session_id=ids.mint("session"),
        request_key=caller.request_key or task_id,
        request_digest=order.request_digest,
        options_digest=order.options_digest,
        created_at=ids.now(),
        origin=order.origin,
        provenance=provenance,
        title=request.title or _opening(mask(request.prompt)),
        worker=worker,
        workspace=workspace,
        timeout_seconds=request.timeout_seconds,
        critical=request.critical,
        recording=order.recording,
        queue=queue,
        environment={} if queue or order.recording else order.environment,
        shares_history=settings.shares_history(worker),
        isolate=_isolate(request, worker, workspace, settings, archive),
        from_task_id=request.from_task_id,
        check=request.check,
        repairs=request.repairs,
        read_only=_read_only(request, archive),
        redactions=order.redactions,
        model=_model(request, worker, settings, archive),
        max_cost_usd=request.max_cost_usd,
        parent_session_id=caller.session_id,
        parent_task_id=request.after_task_id,
        source_refs=kept_refs,
        source_record_ids=kept_record_ids,
        forgotten_source_in_context=(kept_refs, kept_record_ids) != given,
    )


def _refuse_senseless(request: NewTask) -> None:
    if not request.prompt.strip():
        problem = "The prompt is blank. Say what the worker should do."
    elif request.check is not None and not request.check.strip():
        problem = "The check is blank. Give a shell command, or leave it out."
    elif request.repairs and not request.check:
        problem = "repairs needs a check. Give one, or leave repairs out."
    elif request.after_task_id and request.from_task_id:
        problem = "Give afterTaskId to continue a conversation, or fromTaskId, but not both."
    else:
        return
    raise TaskError(Code.INVALID, problem)


def _isolate(
    request: NewTask, worker: str, workspace: str | None, settings: Settings, archive: Archive
) -> bool | None:
    if earlier_id := request.after_task_id or request.from_task_id:
        is_isolated = archive.task(earlier_id).pack.notes.is_isolated
        if request.isolate not in (None, is_isolated):
            where = "a copy" if is_isolated else "the live folder"
            raise TaskError(
                Code.INVALID, f"That task's work goes on in {where}. Leave isolate out."
            )
        return is_isolated
    if workspace is None and request.isolate:
        raise TaskError(Code.WORKSPACE, "There is no project to isolate. Name a workspace.")
    local = settings.local_workers.get(worker)
    if request.isolate is None and workspace and local and local.isolate:
        return True
    return request.isolate


def _worker_and_workspace(
    order: Order, settings: Settings, archive: Archive
) -> tuple[str, str | None]:
    request, home, own = order.request, archive.home, order.caller.workspace
    is_persona = order.origin is Origin.ASSISTANT
    if earlier_id := request.after_task_id or request.from_task_id:
        go_on = inherited if request.after_task_id else built_on
        worker, workspace = go_on(earlier_id, request, settings, archive)
        if is_persona and not settings.queue_of(worker):
            refuse_foreign(workspace, own, settings, home)
        return worker, workspace
    worker = REPLAY_WORKER if order.recording else choose_worker(request.worker, settings)
    if settings.queue_of(worker) and not order.recording:
        return worker, remote_workspace(request.workspace)
    if is_persona:
        return worker, choose_workspace(request.workspace, own, settings, home)
    return worker, owners_workspace(request.workspace, home)


def _read_only(request: NewTask, archive: Archive) -> tuple[str, ...]:
    """A follow-up keeps the earlier task's, unless it gives its own."""
    if request.read_only is None and request.after_task_id:
        return archive.task(request.after_task_id).receipt.read_only
    return request.read_only or ()


def _model(request: NewTask, worker: str, settings: Settings, archive: Archive) -> str | None:
    """A follow-up keeps the earlier task's, unless it gives its own."""
    wanted = request.model
    if wanted is None and request.after_task_id:
        wanted = archive.task(request.after_task_id).receipt.model
    local = settings.local_workers.get(worker)
    return local.model_for(wanted) if local else wanted


def unforgotten(
    caller: Caller, tombstones: Tombstones
) -> tuple[tuple[SourceRef, ...], tuple[str, ...]]:
    """Refuse a request that a forgotten source made. One earlier in the context is only dropped."""

    def is_forgotten(ref: SourceRef) -> bool:
        nodes = (message_node(ref), conversation_node(ref.source_session_id))
        return any(node in tombstones for node in nodes)

    refs = caller.refs
    in_forgotten_session = caller.session_id and conversation_node(caller.session_id) in tombstones
    if in_forgotten_session or (refs and is_forgotten(refs[-1])):
        raise source_forgotten()
    record_ids = caller.source_record_ids or ()
    return (
        tuple(ref for ref in refs if not is_forgotten(ref)),
        tuple(each for each in record_ids if record_node(each) not in tombstones),
    )


def _opening(prompt: str) -> str:
    line = prompt.strip().splitlines()[0]
    return line if len(line) <= _DEFAULT_TITLE_CHARS else line[: _DEFAULT_TITLE_CHARS - 1] + "…"
