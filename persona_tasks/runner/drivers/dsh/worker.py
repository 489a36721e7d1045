"""The settings of a DSH worker, and the check that it could work here."""

import subprocess
import sys
from typing import ClassVar, Self

from persona_tasks.contract.config import Command, Variable
from persona_tasks.home import Home
from persona_tasks.runner.run import Driver, Run
from persona_tasks.runner.worker import ProgramWorker, unavailable
from persona_tasks.system.loading import defer_models, lasting_imports

KEY = "DEEPSEEK_API_KEY"

_SANDBOX_PROBE = "bwrap --ro-bind / / --dev /dev --unshare-pid --proc /proc true"


class DshWorker(ProgramWorker, frozen=True, kw_only=True, tag="dsh"):
    is_agent: ClassVar[bool] = True
    default_description: ClassVar[str] = (
        "DeepSeek Harness: a coding agent with shell and file tools"
    )
    when_working: ClassVar[str] = "Program, key, sandbox and handshake work."

    command: Command = ("dsh",)  # by default, the one that the `dsh` extra installs
    pass_env: tuple[Variable, ...] = (KEY,)  # its key

    def resolve(self, home: Home) -> Self:
        found = super().resolve(home)
        if not found.env.get(KEY):
            raise unavailable(f"DSH has no key. Put {KEY}=... in {home.keys}.")
        is_sandboxed = found.env.get("DSH_PERMISSION_MODE") != "danger-full-access"
        # Without a sandbox DSH refuses every shell call, and still ends its turn normally.
        if sys.platform == "linux" and is_sandboxed and not _bubblewrap_works(found.env):
            raise unavailable(
                "DSH's sandbox does not work here, so it could run no command. "
                "Install bubblewrap, and allow it to create namespaces."
            )
        return found

    def install_advice(self) -> str | None:
        return "Install persona-tasks with its `dsh` extra." if self.command[0] == "dsh" else None

    def start(self, run: Run) -> Driver:
        with lasting_imports():
            defer_models()
            from persona_tasks.runner.drivers.dsh.client import DshDriver
        return DshDriver(run, self.command)


def _bubblewrap_works(environment: dict[str, str]) -> bool:
    try:
        subprocess.run(
            _SANDBOX_PROBE.split(), env=environment, capture_output=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True
