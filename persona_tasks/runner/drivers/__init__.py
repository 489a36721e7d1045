"""A driver turns one kind of worker into events. To add one, write its file and name it here."""

from typing import get_args

from persona_tasks.runner.drivers.acp.worker import AcpWorker
from persona_tasks.runner.drivers.command import CommandWorker
from persona_tasks.runner.drivers.dsh.worker import DshWorker
from persona_tasks.runner.drivers.fixture import FixtureWorker
from persona_tasks.runner.worker import Worker

AnyWorker = AcpWorker | DshWorker | CommandWorker | FixtureWorker

DRIVERS: dict[str, type[Worker]] = {
    each.__struct_config__.tag: each for each in get_args(AnyWorker)
}
