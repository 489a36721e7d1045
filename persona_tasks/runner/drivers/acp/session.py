"""Opens an agent's session as the task needs it: its tools, its model and its mode."""

import contextlib
import logging
from typing import Any

import acp
import msgspec
from acp import schema

from persona_tasks.contract.activity import MOST_MODELS
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.drivers.acp.choices import Choice, choice_in
from persona_tasks.runner.drivers.acp.transport import Transport
from persona_tasks.runner.folder import Session
from persona_tasks.runner.run import Run
from persona_tasks.runner.worker import AgentWorker

log = logging.getLogger(__name__)

_NAMED_CHARS = 600


class AgentSession:
    """Its methods raise TaskError if the agent cannot work as it is asked to."""

    def __init__(self, run: Run, worker: AgentWorker, agent: Any, transport: Transport) -> None:
        self.session_id: str | None = None
        self.can_close = False
        self._run, self._worker, self._agent, self._transport = run, worker, agent, transport
        self._can_resume = False

    async def open(self, hello: schema.InitializeResponse) -> None:
        offered = hello.agent_capabilities or schema.AgentCapabilities()
        abilities = offered.session_capabilities or schema.SessionCapabilities()
        self.can_close = abilities.close is not None
        self._can_resume = abilities.resume is not None or bool(offered.load_session)
        given = {"cwd": self._run.spec.workspace, "mcp_servers": self._mcp_servers(offered)}
        given |= self._transport.dialect.session_meta()
        if (session_id := self._run.spec.resumed_session_id) is None:
            method, session_id = "session/new", (await self._agent.new_session(**given)).session_id
            if abilities.title is not None:
                await self._name(session_id)
        elif abilities.resume is not None:  # it is better, because it does not replay the history
            method = "session/resume"
            await self._agent.resume_session(session_id=session_id, **given)
        else:
            method = "session/load"
            await self._agent.load_session(session_id=session_id, **given)
        self.session_id, opened = session_id, self._transport.results[method]
        self.keep(self._run.spec.earlier_cost_usd)
        await self._choose_model(choice_in(opened, "model"))
        await self._choose_mode(choice_in(opened, "mode"))

    def keep(self, cost_usd: float) -> None:
        """Note the session for a follow-up."""
        try:
            session = msgspec.json.encode(Session(str(self.session_id), self._can_resume, cost_usd))
            self._run.folder.session.touch(0o600)
            self._run.folder.session.write_bytes(session)
        except (OSError, UnicodeError):
            log.exception("cannot keep the session for a follow-up")

    def _mcp_servers(self, offered: schema.AgentCapabilities) -> list[object]:
        servers: list[object] = []
        for name, server in self._worker.mcp_servers.items():
            if server.url is None:
                program, *arguments = server.words
                env = [schema.EnvVariable(name=key, value=text) for key, text in server.env.items()]
                servers.append(
                    schema.McpServerStdio(name=name, command=program, args=arguments, env=env)
                )
            elif offered.mcp_capabilities and offered.mcp_capabilities.http:
                token = server.env.get(server.bearer_token_env_var or "")
                bearer = [schema.HttpHeader(name="Authorization", value=f"Bearer {token}")]
                headers = bearer if token else []
                servers.append(
                    schema.HttpMcpServer(type="http", name=name, url=server.url, headers=headers)
                )
            else:
                raise TaskError(
                    Code.HOST_UNAVAILABLE,
                    f"The worker takes no MCP server by url. Give {name} a command in config.toml.",
                )
        return servers

    async def _name(self, session_id: str) -> None:
        """Or the agent has a model think of a title, and leaves those tokens out of its count."""
        with contextlib.suppress(acp.RequestError):  # its reply is in the spool
            await self._agent.set_session_title(
                session_id=session_id, title=self._run.folder.path.name
            )

    async def _choose_model(self, models: Choice) -> None:
        """Agents accept any name and then call another model, so only an offered one is sent."""
        run, wanted = self._run, self._run.spec.model
        run.monitor.offered_models = tuple(models.values)[:MOST_MODELS]
        name = models.find(wanted) if wanted else models.current
        if wanted and not (name and await self._set(models, name, "model")):
            named = ", ".join(models.values)[:_NAMED_CHARS]
            advice = f"Choose one of: {named}." if named and not name else "Leave model out."
            raise TaskError(
                Code.INVALID,
                f"The worker does not offer the model {wanted}, so it did no work. {advice}",
            )
        run.account.meter.model = name

    async def _choose_mode(self, modes: Choice) -> None:
        wanted = self._transport.dialect.modes(is_unattended=self._worker.is_unattended)
        for name in filter(modes.values.__contains__, wanted):
            if await self._set(modes, name, "mode"):
                return
            if not self._worker.is_unattended:
                raise TaskError(
                    Code.HOST_UNAVAILABLE,
                    f"The worker refused its mode {name}, in which it would ask for permission.",
                )

    async def _set(self, choice: Choice, name: str, category: str) -> bool:
        if name == choice.current:
            return True
        agent, session_id, value = self._agent, self.session_id, choice.values[name]
        try:
            if choice.option_id:
                await agent.set_config_option(choice.option_id, session_id, value)
                reply = self._transport.results["session/set_config_option"]
                return choice_in(reply, category).current in (name, None)
            if category == "mode":
                await agent.set_session_mode(session_id=session_id, mode_id=value)
            else:
                given = {"sessionId": session_id, "modelId": value}
                await agent.ext_method("session/set_model", given)
        except acp.RequestError:  # its reply is in the spool
            return False
        return True
