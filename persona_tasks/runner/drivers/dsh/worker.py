"""The settings of a DSH worker, and the check that it could work here."""

import sys
from typing import ClassVar, Self

from msgspec import structs

from persona_tasks.contract.config import Command, Variable
from persona_tasks.home import Home
from persona_tasks.runner.run import Driver, Run
from persona_tasks.runner.sandbox import bubblewrap
from persona_tasks.runner.worker import AgentWorker, unavailable
from persona_tasks.system.loading import defer_models, lasting_imports

KEY = "DEEPSEEK_API_KEY"

_MODE, _NO_OWN_SANDBOX = "DSH_PERMISSION_MODE", "danger-full-access"


class DshWorker(AgentWorker, frozen=True, kw_only=True, tag="dsh"):
    default_description: ClassVar[str] = (
        "DeepSeek Harness: a coding agent with shell and file tools"
    )
    when_working: ClassVar[str] = "Program, key, sandbox and handshake work."

    command: Command = ("dsh",)  # by default, the one that the `dsh` extra installs
    pass_env: tuple[Variable, ...] = (KEY,)  # its key

    @property
    def has_own_sandbox(self) -> bool:
        return self.env.get(_MODE) != _NO_OWN_SANDBOX

    def resolve(self, home: Home) -> Self:
        found = super().resolve(home)
        if not found.env.get(KEY):
            raise unavailable(f"DSH has no key. Put {KEY}=... in {home.keys}.")
        if self.is_confined:  # its own would make the private home read-only, and add nothing
            found = structs.replace(found, env={_MODE: _NO_OWN_SANDBOX} | found.env)
        elif self.changes_nothing:
            found = structs.replace(found, env=found.env | {_MODE: "read-only"})
        # Where its sandbox fails, DSH refuses every shell call, and still ends its turn normally.
        if sys.platform == "linux" and found.has_own_sandbox:
            if problem := bubblewrap.problem(within_sandbox=self.is_confined):
                raise unavailable(
                    f"DSH's own sandbox does not work here, so it could run no command. {problem} "
                    f'Or set env = {{{_MODE} = "{_NO_OWN_SANDBOX}"}}, to do without it.'
                )
        return found

    def install_advice(self) -> str | None:
        return "Install persona-tasks with its `dsh` extra." if self.command[0] == "dsh" else None

    def start(self, run: Run) -> Driver:
        with lasting_imports():
            defer_models()
            from persona_tasks.runner.drivers.dsh.client import DshDriver
        return DshDriver(run, self)
