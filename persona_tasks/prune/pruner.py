"""Prunes in two steps: the catalogue marks the tasks, and then their files go.

The second step can be repeated, and a job finishes what a crash cut short.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import excerpts, pruning, rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.rows import Selection, TaskRow
from persona_tasks.archive.pack.file import Pack
from persona_tasks.archive.pack.layout import Span
from persona_tasks.archive.store import Archive
from persona_tasks.capture.ranges import write_kept
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.pruning import Pruned
from persona_tasks.contract.terms import EMPTIED, Status
from persona_tasks.prune.choosing import candidates, choose
from persona_tasks.prune.hooks import PruneHooks
from persona_tasks.runner import scratch
from persona_tasks.runner.control import Runners
from persona_tasks.settings import Settings
from persona_tasks.system.disk import remove_tree, sync_folder
from persona_tasks.system.jobs import Job
from persona_tasks.system.times import DAY_MS

log = logging.getLogger(__name__)

_ROUND_SECONDS, _RETRY_SECONDS = 3600, 60
_TASKS_AT_ONCE = 200


class Pruner:
    """Its methods block."""

    def __init__(
        self, settings: Settings, archive: Archive, runners: Runners, hooks: Sequence[PruneHooks]
    ) -> None:
        self.hooks = hooks
        work = partial(run_sync, self.keep_up)
        self.job = Job("pruning", work, _ROUND_SECONDS, retry_seconds=_RETRY_SECONDS)
        self._keep_days, self._resume_days = settings.keep_days, settings.resume_days
        self._archive = archive
        self._runners = runners

    def keep_up(self) -> None:
        with self._archive.removing:
            self._finish()
            self._remove_leftovers()
        if self._keep_days:
            self.prune(Selection(with_imports=False), ids.now() - int(self._keep_days * DAY_MS))

    def prune(self, among: Selection, ended_before: int) -> Pruned:
        found = candidates(self._archive, among, ended_before)
        tasks = freed = spared = 0
        for start in range(0, len(found), _TASKS_AT_ONCE):
            with self._archive.removing:
                choice = choose(self._archive, found[start : start + _TASKS_AT_ONCE], self.hooks)
                marked = self._archive.reserve.backing(
                    partial(self._archive.catalogue.write, self._mark, choice.rows), to_forget=True
                )
                self._finish()
            tasks, spared = tasks + len(marked), spared + choice.spared
            freed += sum(row.used_bytes for row in marked)
        return Pruned(tasks, freed, spared)

    def _mark(self, db: Db, chosen: list[TaskRow]) -> list[TaskRow]:
        """A task that has changed since it was chosen, as a session that grew, is left."""
        marked = [row for row in chosen if rows.get(db, row.task_id) == row]
        cited: dict[str, list[Span]] = defaultdict(list)
        for hook in self.hooks:
            for task_id, span in hook.cited_ranges(db, [row.task_id for row in marked]):
                cited[task_id].append(span)
        for row in marked:
            pruning.begin(db, row.task_id, cited[row.task_id])
            for hook in self.hooks:
                hook.on_prune(db, row.task_id)
        return marked

    def _finish(self) -> None:
        archive, home = self._archive, self._archive.home
        if not (unfinished := archive.catalogue.read(pruning.unfinished)):
            return
        remains = {each: self._reduce_pack(each, cited) for each, cited in unfinished.items()}
        sync_folder(home.packs)
        for hook in self.hooks:
            hook.erase_words(list(unfinished))
        for task_id in unfinished:
            self._runners.discard(task_id)
            remove_tree(home.copies / task_id)
        scratch.remove_unused(home, self._is_emptied)
        archive.budget.adjust(-archive.catalogue.write(pruning.finish, remains))
        archive.reserve.refill()

    def _remove_leftovers(self) -> None:
        """Folders that no task will need or remove, such as those from before a restore."""
        home, cutoff = self._archive.home, time.time() - self._resume_days * DAY_MS / 1000
        for folder in (*home.runs.glob("task-*"), *home.copies.glob("task-*")):
            row = self._archive.catalogue.read(rows.find, folder.name)
            is_unused = row.status is Status.PRUNED if row else not home.pack(folder.name).exists()
            if (
                is_unused
                and folder.lstat().st_mtime < cutoff
                and not self._runners.probe(folder.name).alive
            ):
                self._runners.discard(folder.name)
                remove_tree(folder)

    def _reduce_pack(self, task_id: str, cited: list[Span]) -> Pack | None:
        task = self._archive.task(task_id)
        with task.held_still():
            try:
                spans = [*cited, *(task.remains.notes.retained or {}).values()]
                return task.prune(partial(write_kept, spans) if spans else None)
            except TaskError as error:
                if error.code is not Code.SOURCE_CHANGED:  # it is gone already
                    return None
                retained = self._archive.catalogue.read(excerpts.of_task, task_id)
                if cited or retained:
                    log.exception("the pack of %s is damaged, and stays for what is cited", task_id)
                    return task.open_pack
                return task.prune(None)

    def _is_emptied(self, task_id: str) -> bool:
        row = self._archive.catalogue.read(rows.find, task_id)
        return row is not None and row.status in EMPTIED
