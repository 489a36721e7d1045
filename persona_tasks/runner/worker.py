"""What every worker's settings hold, and what a driver adds to them."""

import os
import shutil
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from msgspec import Meta, Struct, structs

from persona_tasks.contract.config import Command, Seconds, Text, Variable
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Reach
from persona_tasks.home import Home
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.sandbox import enforcing
from persona_tasks.system import variables
from persona_tasks.system.keys_file import passed_variables
from persona_tasks.system.paths import real

if TYPE_CHECKING:
    from persona_tasks.runner.run import Driver, Run

_PATH_SETTINGS = ("writable", "readable", "hidden")
# The keys that sign commits are hidden, and a repository's own settings may ask for them.
_IN_SANDBOX = {"GIT_CONFIG_PARAMETERS": "'commit.gpgsign=false' 'tag.gpgsign=false'"}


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
    isolate: bool = False  # whether its tasks work in a copy, unless a call says
    check_timeout_seconds: Seconds = 600  # for each run of a task's check
    check_network: bool = False  # `true` gives its checks the network

    @property
    def shares_history(self) -> bool:
        """Whether it may keep files outside the task's own folders, out of forget's reach."""
        return any(map(variables.may_hold_history, (*self.env, *self.pass_env)))

    @property
    def shares_sessions(self) -> bool:
        """Whether its conversations are among those files."""
        return any(name in variables.SESSION_FOLDERS for name in (*self.env, *self.pass_env))

    @property
    def reach(self) -> Reach | None:
        """None if it runs no program."""
        return None

    def resolve(self, home: Home) -> Self:
        """The worker as a runner needs it, with absolute paths. Raises if it cannot run here."""
        raise NotImplementedError

    def prepare_home(self, home: PrivateHome) -> None:
        """Fill the task's private home, before the runner starts."""

    def start(self, run: "Run") -> "Driver":
        """Start the worker. This is called in the runner."""
        raise NotImplementedError


class ProgramWorker(Worker, frozen=True, kw_only=True):
    """A worker that is a process. Once it is resolved, `env` holds its whole environment."""

    # program and arguments, never run by a shell; a relative program starts from the home
    command: Command
    sandbox: bool = True  # `false` lets it read and write all that you can
    network: bool = True  # `false` cuts it off from every address, its model's too
    writable: tuple[Text, ...] = ()  # files and folders that it may change beside its workspace
    readable: tuple[Text, ...] = ()  # those that it may read although they would be hidden
    hidden: tuple[Text, ...] = ()  # those that it may not see, beside the usual credential stores

    @property
    def has_own_sandbox(self) -> bool:
        return False

    @property
    def is_confined(self) -> bool:
        return self.sandbox and (enforcing.nests() or not self.has_own_sandbox)

    @property
    def reach(self) -> Reach:
        if not self.is_confined:
            return Reach(sandboxed=False, network=True)
        return Reach(True, self.network, self.writable, self.readable, self.hidden)

    def resolve(self, home: Home) -> Self:
        return self._with_program(home).with_sandbox(home)

    def with_sandbox(self, home: Home) -> Self:
        if not self.is_confined:
            if self.hidden or not self.network:
                key = "hidden" if self.hidden else "network"
                raise _mistake(key, "it needs the sandbox, which this worker is not in")
            return self
        paths = {key: _paths(key, getattr(self, key), home) for key in _PATH_SETTINGS}
        enforcing.check(network=self.network)
        return structs.replace(self, env=_IN_SANDBOX | self.env, **paths)

    def install_advice(self) -> str | None:
        """How to get the program, if it is a known one."""
        return None

    def _with_program(self, home: Home) -> Self:
        passed = passed_variables((*variables.NETWORK, *self.pass_env), home.keys)
        environment = variables.own(variables.BASIC) | variables.tool_settings(os.environ)
        environment |= passed | self.env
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


def _paths(key: str, given: tuple[str, ...], home: Home) -> tuple[str, ...]:
    paths = tuple(map(os.path.expanduser, given))
    for path in paths:
        covers_home = key == "writable" and home.path.is_relative_to(real(path))
        if not os.path.isabs(path):
            raise _mistake(key, f"{path!r} must begin with / or ~/")
        if key != "hidden" and (covers_home or home.owns(real(path))):
            raise _mistake(key, f"{path} covers the daemon's home, or a part of it")
        if key != "hidden" and not os.path.exists(path):
            raise _mistake(key, f"{path} does not exist")
    return paths


def _mistake(key: str, cause: str) -> TaskError:
    return unavailable(
        f"The worker's `{key}` in config.toml: {cause}. "
        "Correct it, then run `persona-tasks restart`."
    )


def find_program(name: str, search_path: str) -> str | None:
    if name == "dsh":  # the `dsh` extra installs it beside us, which need not be on PATH
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), search_path])
    return shutil.which(name, path=search_path)


def beside_settings(path: str, home: Home) -> Path:
    """A relative path in `config.toml` starts from the home."""
    return home.path / os.path.expanduser(path)


def unavailable(reason: str) -> TaskError:
    return TaskError(Code.HOST_UNAVAILABLE, reason)
