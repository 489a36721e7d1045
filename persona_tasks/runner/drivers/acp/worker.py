"""The settings of an ACP worker. The SDK is slow to load, so only a runner that needs it does."""

import contextlib
from typing import Annotated, ClassVar, Self

from msgspec import Meta, structs

from persona_tasks.contract.errors import TaskError
from persona_tasks.home import Home
from persona_tasks.runner.presets import PRESETS
from persona_tasks.runner.presets.preset import Rights
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.run import Driver, Run
from persona_tasks.runner.worker import AgentWorker
from persona_tasks.system.loading import defer_models, lasting_imports
from persona_tasks.system.redaction import Secrets, secrets_in

_PresetName = Annotated[str, Meta(extra_json_schema={"enum": list(PRESETS)})]


class AcpWorker(AgentWorker, frozen=True, kw_only=True, tag="acp"):
    default_description: ClassVar[str] = "An agent"
    when_working: ClassVar[str] = "Its program answers the handshake."

    # a known agent, which sets the driver and the defaults of the other keys
    preset: _PresetName | None = None

    @property
    def has_own_sandbox(self) -> bool:
        return self.preset is not None and PRESETS[self.preset].has_own_sandbox

    def secrets(self) -> Secrets:
        found = super().secrets()
        for read in PRESETS[self.preset].stored_variables if self.preset else ():
            with contextlib.suppress(TaskError):  # with such a file, no task starts
                found |= secrets_in(read())
        return found

    def resolve(self, home: Home) -> Self:
        found = super().resolve(home)
        if self.preset is None:
            return found
        preset = PRESETS[self.preset]
        mode = preset.confined if self.is_confined else preset.unconfined
        further = {} if self.shares_sessions else preset.further_variables(found.env, home.keys)
        env = mode | further | found.env
        if self.changes_nothing and not self.is_confined:
            env |= preset.denied(env)
        return structs.replace(found, env=env)

    def install_advice(self) -> str | None:
        for preset in PRESETS.values():
            if preset.program == self.command[0]:
                return f"Run `{preset.install}`, or set the command."
        return None

    def prepare_home(self, home: PrivateHome) -> None:
        if self.preset:
            PRESETS[self.preset].prepare_home(home, Rights(self.is_confined, self.changes_nothing))

    def start(self, run: Run) -> Driver:
        with lasting_imports():
            defer_models()
            from persona_tasks.runner.drivers.acp.client import AcpDriver
            from persona_tasks.runner.drivers.acp.dialects import BY_PRESET, Dialect
        return AcpDriver(run, self, self.command, BY_PRESET.get(self.preset or "", Dialect)(run))
