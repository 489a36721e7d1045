"""What all supervisors share."""

from collections.abc import Sequence
from dataclasses import dataclass

from persona_tasks.archive.store import Archive
from persona_tasks.runner.control import Runners
from persona_tasks.settings import Settings
from persona_tasks.tasks.holds import Holds
from persona_tasks.tasks.hooks import TaskHooks
from persona_tasks.tasks.slots import Slots
from persona_tasks.tasks.tracker import StatusTracker


@dataclass(frozen=True)
class Surroundings:
    settings: Settings
    archive: Archive
    runners: Runners
    slots: Slots
    holds: Holds
    tracker: StatusTracker
    hooks: Sequence[TaskHooks]
