"""A worker's `mcp_servers`: the tools that the operator gives an agent."""

import os
import shutil
from typing import Annotated, Self

from msgspec import Meta, Struct, structs

from persona_tasks.contract.config import Command, Text, Variable
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.system.keys_file import passed_variables

ServerName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class McpServer(Struct, frozen=True, forbid_unknown_fields=True):
    command: Command | Text | None = None  # its program, which the agent starts in the sandbox
    args: tuple[Text, ...] = ()  # further arguments
    env: dict[Variable, Text] = {}  # fixed variables
    pass_env: tuple[Variable, ...] = ()  # variables to pass on, as for a worker
    url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None  # in place of `command`
    bearer_token_env_var: Variable | None = None  # the variable with the token for `url`

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")

    @property
    def words(self) -> tuple[str, ...]:
        command = (self.command,) if isinstance(self.command, str) else self.command or ()
        return (*command, *self.args)

    @property
    def passed_names(self) -> tuple[str, ...]:
        return (*self.pass_env, *filter(None, [self.bearer_token_env_var]))

    def resolve(self, name: str, search_path: str, home: Home) -> Self:
        """With its program's absolute path, and all its variables in `env`."""
        env = passed_variables(self.passed_names, home.keys) | self.env
        if missing := [each for each in self.passed_names if each not in env]:
            raise _unavailable(name, f"needs {missing[0]}. Put {missing[0]}=... in {home.keys}")
        if not self.command:
            return structs.replace(self, env=env)
        program, *arguments = self.words
        wanted = home.path / os.path.expanduser(program) if os.sep in program else program
        if (found := shutil.which(wanted, path=search_path)) is None:
            raise _unavailable(name, f"has no program {program[-100:]!r}. Correct config.toml")
        return structs.replace(self, command=(os.path.abspath(found), *arguments), args=(), env=env)


def _unavailable(name: str, problem: str) -> TaskError:
    return TaskError(Code.HOST_UNAVAILABLE, f"The worker's MCP server {name} {problem}.")
