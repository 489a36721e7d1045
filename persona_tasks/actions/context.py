"""What a handler may use."""

from collections.abc import Callable
from dataclasses import dataclass, field

from persona_tasks.access import Keyring
from persona_tasks.archive.store import Archive
from persona_tasks.contract.caller import Caller
from persona_tasks.delegation.scheduler import Scheduler
from persona_tasks.forget.forgetter import Forgetter
from persona_tasks.learning.learner import Learner
from persona_tasks.proving.prover import Prover
from persona_tasks.remote.reception import Reception
from persona_tasks.search.indexer import Indexer
from persona_tasks.settings import Settings


@dataclass(frozen=True)
class Context:
    settings: Settings
    archive: Archive
    scheduler: Scheduler
    forgetter: Forgetter
    indexer: Indexer
    learner: Learner
    prover: Prover
    reception: Reception
    keyring: Keyring
    shut_down: Callable[[bool], None]  # its argument: leave the workers running
    caller: Caller = field(default_factory=Caller)
    environment: dict[str, str] = field(default_factory=dict)  # a local caller's toolchains
    is_remote: bool = False  # over TCP, where a caller has no folder of its own
    is_persona: bool = False  # through a tool
    has_forgotten_source: bool = False  # its hook named a conversation or message that is gone
