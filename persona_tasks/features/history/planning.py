"""Decides, for each source, whether it is a new task, a longer one, or neither. It blocks."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from msgspec import Struct

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.capture.formats.session import usual_places
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Status
from persona_tasks.features.history import sources, tables
from persona_tasks.features.history.contract import Found, Need, Preview, Problem
from persona_tasks.features.history.heads import Head, read_head, task_id_of
from persona_tasks.features.history.sources import Skipped, Source, problem_with

FORGOTTEN = "It was forgotten, or holds a conversation or message that was."
PRUNED = "It was pruned."


class Session(Struct, frozen=True):
    source: Source
    head: Head
    task_id: str
    stored_bytes: int | None  # None: it is new


@dataclass
class Plan:
    sessions: list[Session] = field(default_factory=list)  # each after those that it came from
    # Forgotten before their import. Only their calls are read, by which a copy of one is known.
    forgotten: list[Session] = field(default_factory=list)
    unchanged: int = 0
    problems: list[Problem] = field(default_factory=list)
    barred: set[str] = field(default_factory=set)  # tasks not to make, nor any that come from them

    def is_forgotten(self, archive: Archive, nodes: set[str]) -> bool:
        return archive.tombstones.has_any(nodes) or not self.barred.isdisjoint(nodes)


def make_plan(archive: Archive, paths: Iterable[str] | None) -> Plan:
    plan, seen = Plan(), archive.catalogue.read(tables.seen_sources)
    wanted = usual_places() if paths is None else list(paths)
    if not all(map(os.path.isabs, wanted)):
        raise TaskError(Code.INVALID, "Give absolute paths.")
    changed = []
    for source in sources.find(wanted, archive.home, plan.problems):
        before = seen.get(source.key)
        try:
            if before and before.stamp == source.stamp:
                _note_unchanged(plan, before)
            else:
                changed.append((sources.with_size(source), read_head(source)[0]))
        except Exception as error:  # no file may keep the others out
            plan.problems.append(problem_with(source.name, error))
    changed.sort(
        key=lambda each: (each[1].started_at, len(each[1].earlier_ids), each[0].changed_at)
    )
    openings: dict[str, str] = {}  # of the tasks that this plan makes
    for source, head in changed:
        try:
            plan.sessions.append(Session(source, head, *_place(archive, plan, head, openings)))
        except (Skipped, TaskError) as error:
            plan.problems.append(problem_with(source.name, error))
            task_id = task_id_of(head.agent, head.session_id)
            if task_id in plan.barred and not (head.earlier_ids or task_id in archive.tombstones):
                plan.forgotten.append(Session(source, head, task_id, None))
    return plan


def preview_of(archive: Archive, plan: Plan) -> Preview:
    new, changed, added = Counter[str](), Counter[str](), Counter[str]()
    for each in {each.task_id: each for each in plan.sessions}.values():
        (new if each.stored_bytes is None else changed)[each.head.agent] += 1
        added[each.head.agent] += max(0, each.source.size - (each.stored_bytes or 0))
    held, limits = archive.catalogue.read(rows.held, is_imported=True), archive.budget.limits
    needs = [
        Need("maxImportTasks", held.tasks + new.total(), limits.max_import_tasks),
        Need("maxImportBytes", held.used_bytes + added.total(), limits.max_import_bytes),
    ]
    agents = [Found(agent, new[agent], changed[agent], size) for agent, size in added.most_common()]
    return Preview(agents, plan.unchanged, needs, plan.problems)


def _note_unchanged(plan: Plan, before: tables.Seen) -> None:
    if before.status == Status.PRUNED:
        raise Skipped(PRUNED)
    if before.status in (None, Status.REVOKED):
        plan.barred.add(before.task_id)
        raise Skipped(FORGOTTEN)
    plan.unchanged += 1


def _place(
    archive: Archive, plan: Plan, head: Head, openings: dict[str, str]
) -> tuple[str, int | None]:
    """Its task, and the size of that so far. Sessions with one id differ by their opening."""
    if plan.is_forgotten(archive, head.sources):
        plan.barred.add(task_id_of(head.agent, head.session_id))
        raise Skipped(FORGOTTEN)
    refusal = None  # no opening is left of such a namesake, so it may have been this session
    for namesake in count():
        task_id = task_id_of(head.agent, head.session_id, namesake)
        row = archive.catalogue.read(rows.find, task_id)
        if task_id in archive.tombstones or task_id in plan.barred:
            refusal = FORGOTTEN
        elif row and row.status is Status.PRUNED:
            refusal = refusal or PRUNED
        elif row and archive.task(task_id).receipt.request_digest == head.opening:
            return task_id, row.used_bytes
        elif row is None and refusal:
            break
        elif row is None and openings.setdefault(task_id, head.opening) == head.opening:
            return task_id, None
    raise Skipped(refusal)
