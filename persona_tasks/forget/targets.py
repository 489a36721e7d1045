"""Turns the targets of a forget into nodes of the provenance graph. Changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import excerpts, rows
from persona_tasks.archive.store import Archive
from persona_tasks.capture.ranges import read_range
from persona_tasks.contract import ids
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.forgetting import MATERIAL, MATERIAL_PREFIX, TargetRef, Targets
from persona_tasks.forget.hooks import ForgetHooks


@dataclass
class Aim:
    seeds: set[str] = field(default_factory=set)
    unmatched: list[str | TargetRef] = field(default_factory=list)
    has_sources: bool = False  # whether a task without provenance could have come from a target
    message_sessions: set[str] = field(default_factory=set)


def take_aim(archive: Archive, targets: Targets, hooks: Sequence[ForgetHooks]) -> Aim:
    if not (targets.task_ids or targets.source_refs or targets.record_ids or targets.lesson_ids):
        raise TaskError(
            Code.INVALID, "Name what to forget: taskIds, sourceRefs, recordIds or lessonIds."
        )
    aim = Aim()
    for lesson_id in targets.lesson_ids:
        if any(archive.catalogue.read(hook.has_record, lesson_id) for hook in hooks):
            aim.seeds.add(lesson_id)
        else:
            aim.unmatched.append(lesson_id)
    for task_id in targets.task_ids:
        if archive.catalogue.read(rows.find, task_id) or _has_unlisted_pack(archive, task_id):
            aim.seeds.add(task_id)
        else:
            aim.unmatched.append(task_id)
    for record_id in targets.record_ids:
        _aim_at_record(archive, aim, record_id)
    for ref in targets.source_refs:
        _aim_at_ref(archive, aim, ref)
    return aim


def untraceable_task_count(archive: Archive, aim: Aim) -> int:
    """Delegations that a target may have led to, for all that their hosts told us."""
    if not aim.has_sources:
        return 0
    read = archive.catalogue.read
    in_sessions = {
        task_id
        for session_id in aim.message_sessions
        for task_id in read(provenance.tasks_without_refs, session_id)
    }
    reached = read(provenance.reach, aim.seeds)
    return len(in_sessions - reached) + read(provenance.count_anonymous_tasks, reached)


def _has_unlisted_pack(archive: Archive, task_id: str) -> bool:
    """A pack too damaged to be listed still holds text."""
    return ids.is_task_id(task_id) and archive.home.pack(task_id).exists()


def _aim_at_record(archive: Archive, aim: Aim, record_id: str) -> None:
    """One of our excerpts takes its whole task. A host's own record takes what came from it."""
    node = provenance.record_node(record_id)
    is_ours, task_id = archive.catalogue.read(excerpts.find, record_id)
    if is_ours or archive.catalogue.read(provenance.has_derived, node):
        aim.seeds.update(filter(None, (node, task_id)))
        aim.has_sources = True
    else:
        aim.unmatched.append(record_id)


def _aim_at_ref(archive: Archive, aim: Aim, ref: TargetRef) -> None:
    session_id, event_id = ref.source_session_id, ref.source_event_id
    if (event_id is None) != ref.whole_conversation:
        raise TaskError(
            Code.INVALID,
            "Give a source either its sourceEventId, to forget one message, or "
            "wholeConversation: true.",
        )
    own_task = archive.catalogue.read(rows.with_session, session_id)
    if event_id and event_id.startswith(MATERIAL_PREFIX):
        if own_task and _is_real_material(archive, own_task.task_id, event_id):
            aim.seeds.add(own_task.task_id)
            aim.has_sources = True
        else:
            aim.unmatched.append(ref)
        return
    # A source is tombstoned even if nothing came from it yet, so that nothing will.
    aim.has_sources = True
    if event_id:
        node = provenance.message_node(SourceRef(session_id, event_id))
        aim.message_sessions.add(session_id)
    else:
        node = own_task.task_id if own_task else provenance.conversation_node(session_id)
    aim.seeds.add(node)
    if not archive.catalogue.read(provenance.has_derived, node) and not ids.is_task_id(node):
        aim.unmatched.append(ref)


def _is_real_material(archive: Archive, task_id: str, event_id: str) -> bool:
    parts = MATERIAL.fullmatch(event_id)
    if parts is None or ids.ordinal_of(task_id, parts[1]) is None:
        return False
    if task_id in archive.tombstones:
        return True  # there is nothing left to check it against, or to lose
    try:
        found = read_range(archive.task(task_id), parts[1], int(parts[3]), 0).document
    except TaskError:
        return False
    return found.sha256 == parts[2] and int(parts[3]) < int(parts[4]) <= (found.chars or 0)
