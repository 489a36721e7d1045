"""What every worker's settings hold, and what a driver adds to them."""

import os
import shutil
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self
from urllib.parse import parse_qsl

from msgspec import Meta, Struct, structs

from persona_tasks.contract.config import Command, Dollars, Seconds, Text, Variable
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import ModelName, Reach
from persona_tasks.home import Home
from persona_tasks.runner.mcp_servers import McpServer, ServerName
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.sandbox import enforcing
from persona_tasks.system import variables
from persona_tasks.system.keys_file import passed_variables
from persona_tasks.system.paths import real
from persona_tasks.system.redaction import Secrets, secrets_in

if TYPE_CHECKING:
    from persona_tasks.runner.run import Driver, Run

_NO_USAGE = 'A program tells its usage only with output = "jsonl"'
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
    # `ask` waits for the owner, and `allow` grants each request once; `deny` refuses, and lets an
    # agent change nothing
    permissions: Literal["ask", "allow", "deny"] = "ask"
    approval_timeout_seconds: Seconds = 900  # then a request or a question is turned down
    startup_timeout_seconds: Seconds = 30  # for an agent's handshake
    timeout_seconds: Seconds = 3600  # the deadline, which a call can only shorten
    idle_seconds: Seconds = 600  # silence that is a stall; three times that while a tool runs
    max_cost_usd: Dollars | None = None  # the cap for each task, which a call can only lower
    isolate: bool = False  # whether its tasks work in a copy, unless a call says
    check_timeout_seconds: Seconds = 600  # for each run of a task's check
    check_network: bool = False  # `true` gives its checks the network

    def __post_init__(self) -> None:
        if self.max_cost_usd and not self.can_report_usage:
            raise ValueError(f"max_cost_usd cannot hold. {_NO_USAGE}")

    @property
    def can_report_usage(self) -> bool:
        return True

    @property
    def servers(self) -> tuple[McpServer, ...]:
        return ()

    @property
    def passed_names(self) -> tuple[str, ...]:
        return (*self.pass_env, *(name for each in self.servers for name in each.passed_names))

    def secrets(self) -> Secrets:
        """Those among its own variables and its servers'."""
        found = secrets_in(variables.own(self.passed_names)) | secrets_in(self.env)
        for server in self.servers:
            found |= secrets_in(server.env)
            found |= secrets_in(dict(parse_qsl((server.url or "").partition("?")[2])))
            if token := server.env.get(server.bearer_token_env_var or ""):
                found |= secrets_in({"BEARER_TOKEN": token})
        return found

    def model_for(self, wanted: str | None) -> str | None:
        """The model to ask its agent for. Raises if a call may not have that one."""
        if wanted:
            raise TaskError(
                Code.INVALID, "That worker is no agent, and has no model. Leave it out."
            )
        return None

    def cap_for(self, wanted: float | None) -> float | None:
        """Raises if none could hold."""
        if wanted and not self.can_report_usage:
            raise TaskError(Code.INVALID, f"maxCostUsd cannot hold. {_NO_USAGE}.")
        return min(filter(None, (wanted, self.max_cost_usd)), default=None)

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
    def changes_nothing(self) -> bool:
        return self.is_agent and self.permissions == "deny"

    @property
    def is_confined(self) -> bool:
        return self.sandbox and (enforcing.nests() or not self.has_own_sandbox)

    @property
    def reach(self) -> Reach:
        if not self.is_confined:
            return Reach(sandboxed=False, network=True)
        if self.changes_nothing:
            return Reach(
                True, self.network, (), (*self.readable, *self.writable), self.hidden, True
            )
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


class AgentWorker(ProgramWorker, frozen=True, kw_only=True):
    """A program that holds a conversation."""

    is_agent: ClassVar[bool] = True

    models: tuple[ModelName, ...] = ()  # those that a call may choose; the first is the default
    mcp_servers: dict[ServerName, McpServer] = {}  # its tools, as `mcp_servers.NAME` tables

    @property
    def is_unattended(self) -> bool:
        """Whether it is to edit and run commands without asking."""
        return self.is_confined and not self.changes_nothing

    @property
    def servers(self) -> tuple[McpServer, ...]:
        return tuple(self.mcp_servers.values())

    def model_for(self, wanted: str | None) -> str | None:
        if not (wanted and self.models):
            return wanted or next(iter(self.models), None)
        for name in self.models:
            if name.casefold() == wanted.casefold():
                return name
        raise TaskError(
            Code.INVALID,
            f"That worker may not use that model. Choose one of: {', '.join(self.models)[:1000]}.",
        )

    def resolve(self, home: Home) -> Self:
        found = super().resolve(home)
        search_path = found.env.get("PATH", os.defpath)
        servers = {
            name: server.resolve(name, search_path, home)
            for name, server in self.mcp_servers.items()
        }
        return structs.replace(found, mcp_servers=servers)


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
