"""What a handler may use."""

from collections.abc import Callable
from dataclasses import dataclass, field

from persona_tasks.access.keyring import Keyring
from persona_tasks.archive.store import Archive
from persona_tasks.contract.caller import Caller
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.trials.conductor import TrialConductor
from persona_tasks.features.remote.reception import Reception
from persona_tasks.features.search.indexer import Indexer
from persona_tasks.forget.forgetter import Forgetter
from persona_tasks.settings import Settings
from persona_tasks.tasks.scheduler import Scheduler


@dataclass(frozen=True)
class Context:
    settings: Settings
    archive: Archive
    scheduler: Scheduler
    forgetter: Forgetter
    indexer: Indexer
    learner: Learner
    conductor: TrialConductor
    reception: Reception
    keyring: Keyring
    shut_down: Callable[[bool], None]  # its argument: leave the workers running
    caller: Caller = field(default_factory=Caller)
    environment: dict[str, str] = field(default_factory=dict)  # a local caller's toolchains
    is_remote: bool = False  # over TCP, where a caller has no folder of its own
    is_persona: bool = False  # through a tool
    has_forgotten_source: bool = False  # its hook named a conversation or message that is gone
