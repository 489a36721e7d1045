"""Learning in the daemon."""

from collections.abc import Sequence

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.old import from_old
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.requests import NewTask
from persona_tasks.daemon.plugin import Core, Plugin
from persona_tasks.features.learning import repair
from persona_tasks.features.learning.actors import Stores
from persona_tasks.features.learning.files.actions import actions as file_actions
from persona_tasks.features.learning.forgetting import LearningForgetHooks
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.goals.actions import actions as goal_actions
from persona_tasks.features.learning.inbox.actions import actions as inbox_actions
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.lessons.actions import actions as lesson_actions
from persona_tasks.features.learning.pages import (
    ROUTES,
    for_first_page,
    for_forget_page,
    for_task_page,
)
from persona_tasks.features.learning.pruning import LearningPruneHooks
from persona_tasks.features.learning.recall import briefing
from persona_tasks.features.learning.recall.actions import actions as hook_actions
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.features.learning.signals.actions import actions as signal_actions
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.trials import later_tasks, runs
from persona_tasks.features.learning.trials.actions import actions as trial_actions
from persona_tasks.features.learning.trials.conductor import TrialConductor
from persona_tasks.home import Home
from persona_tasks.system.jobs import Job, attempt
from persona_tasks.tasks.action import Call
from persona_tasks.tasks.intake import Draft


class LearningPlugin(LearningForgetHooks, LearningPruneHooks, Plugin):
    actions = (
        goal_actions,
        lesson_actions,
        signal_actions,
        inbox_actions,
        hook_actions,
        trial_actions,
        file_actions,
    )
    pages = ROUTES
    page_values = {
        "tasks.html": for_first_page,
        "task.html": for_task_page,
        "forget.html": for_forget_page,
    }

    def __init__(self, core: Core) -> None:
        Plugin.__init__(self, core)
        LearningForgetHooks.__init__(self, core.archive)
        self.is_on = learning_of(core.settings).enabled
        self._stores = Stores(core.archive, learning_of(core.settings))
        self._learner = Learner(core.settings, core.archive, core.scheduler)
        self._conductor = TrialConductor(core.settings, core.archive, core.scheduler)
        core.dispatcher.provide(self._stores, self._learner, self._conductor)
        core.dispatcher.provide_for_each_call(LearningStore, self._stores.of_call)

    def jobs(self) -> list[Job]:
        return [self._conductor.job, *([self._learner.job] if self.is_on else [])]

    def caller_of(self, call: Call) -> Caller:
        return self._stores.with_recalled(call)

    def on_create(self, draft: Draft, request: NewTask, call: Call) -> Draft:
        worker = draft.receipt.worker
        is_agent = self.core.scheduler.sites.of_worker(worker).is_agent(worker)
        return briefing.complete(self._stores.of_call(call), request, draft, is_agent=is_agent)

    def on_consent(self, db: Db, task_id: str, *, allow: bool) -> None:
        rings.answer_for_task(self._stores.of_call(Call()).tx(db), task_id, allow=allow)

    def before_start(self, receipt: Receipt) -> None:
        if receipt.run_id:
            runs.prepare_folders(self.core.archive, receipt)
            return
        with attempt("noting a task's guidance"):
            later_tasks.note_start(self.core.archive, receipt)

    def on_archived(self, task_id: str) -> None:
        self._learner.job.wake()
        self._conductor.job.wake()

    @staticmethod
    def lasting_records(db: Db) -> dict[str, set[str]]:
        return repair.lasting_records(db)

    @staticmethod
    def on_salvage(db: Db, home: Home, notes: Sequence[Notes]) -> list[str]:
        if from_old(home, repair.copy_tables, db):
            return []
        return ["Any lessons, goals and signals are lost. A backup would hold them."]

    @staticmethod
    def on_restore(db: Db, home: Home) -> None:
        repair.cancel_trials(db)


PLUGIN = LearningPlugin
