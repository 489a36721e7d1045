"""What every worker's settings hold, and what a driver adds to them."""

import os
import shutil
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from msgspec import Meta, Struct, structs

from persona_tasks.contract.config import Command, Seconds, Text, Variable
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.system import variables
from persona_tasks.system.keys_file import passed_variables

if TYPE_CHECKING:
    from persona_tasks.runner.run import Driver, Run


class Worker(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="driver"):
    """A `[workers.NAME]` table. Each driver has a subclass, whose tag is the `driver` setting."""

    is_agent: ClassVar[bool] = False  # it holds a conversation, and understands a briefing
    default_description: ClassVar[str]
    when_working: ClassVar[str] = "Found."  # what `doctor` says

    description: Annotated[str, Meta(max_length=200)] = ""  # what `inspect` tells the persona
    # variables to pass on, from the daemon's environment or else from `keys.env`
    pass_env: tuple[Variable, ...] = ()
    env: dict[Variable, Text] = {}  # fixed variables
    # `ask` waits for the owner, `allow` grants each request once, and `deny` refuses
    permissions: Literal["ask", "allow", "deny"] = "ask"
    approval_timeout_seconds: Seconds = 900  # then a request for permission is denied
    startup_timeout_seconds: Seconds = 30  # for an agent's handshake
    timeout_seconds: Seconds = 3600  # the deadline, which a call can only shorten

    @property
    def shares_history(self) -> bool:
        """Whether it may keep files outside the task's own folders, out of forget's reach."""
        return any(map(variables.may_hold_history, (*self.env, *self.pass_env)))

    @property
    def shares_sessions(self) -> bool:
        """Whether its conversations are among those files."""
        return any(name in variables.SESSION_FOLDERS for name in (*self.env, *self.pass_env))

    def resolve(self, home: Home) -> Self:
        """The worker as a runner needs it, with absolute paths. Raises if it cannot run here."""
        raise NotImplementedError

    def prepare_home(self, path: Path) -> None:
        """Fill the task's private home, before the runner starts."""

    def start(self, run: "Run") -> "Driver":
        """Start the worker. This is called in the runner."""
        raise NotImplementedError


class ProgramWorker(Worker, frozen=True, kw_only=True):
    """A worker that is a process. Once it is resolved, `env` holds its whole environment."""

    # program and arguments, never run by a shell; a relative program starts from the home
    command: Command

    def resolve(self, home: Home) -> Self:
        passed = passed_variables((*variables.NETWORK, *self.pass_env), home.keys)
        environment = variables.own(variables.BASIC) | passed | self.env
        name = self.command[0]
        wanted = str(beside_settings(name, home)) if os.sep in name else name
        if found := find_program(wanted, environment.get("PATH", os.defpath)):
            command = (os.path.abspath(found), *self.command[1:])
            return structs.replace(self, command=command, env=environment)
        if advice := self.install_advice():
            raise unavailable(f"`{name}` is not on the daemon's PATH. {advice}")
        raise unavailable(
            f"The program {name[-100:]!r} was not found or cannot be run. "
            "Correct the worker's command in config.toml, then run `persona-tasks restart`."
        )

    def install_advice(self) -> str | None:
        """How to get the program, if it is a known one."""
        return None


def find_program(name: str, search_path: str) -> str | None:
    if name == "dsh":  # the `dsh` extra installs it beside us, which need not be on PATH
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), search_path])
    return shutil.which(name, path=search_path)


def beside_settings(path: str, home: Home) -> Path:
    """A relative path in `config.toml` starts from the home."""
    return home.path / os.path.expanduser(path)


def unavailable(reason: str) -> TaskError:
    return TaskError(Code.HOST_UNAVAILABLE, reason)
