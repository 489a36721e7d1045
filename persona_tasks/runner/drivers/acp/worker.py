"""The settings of an ACP worker. The SDK is slow to load, so only a runner that needs it does."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from msgspec import Meta, structs

from persona_tasks.home import Home
from persona_tasks.runner.presets import PRESETS
from persona_tasks.runner.presets.private_home import PrivateHome
from persona_tasks.runner.run import Driver, Run
from persona_tasks.runner.worker import ProgramWorker
from persona_tasks.system.loading import defer_models, lasting_imports

_PresetName = Annotated[str, Meta(extra_json_schema={"enum": list(PRESETS)})]


class AcpWorker(ProgramWorker, frozen=True, kw_only=True, tag="acp"):
    is_agent: ClassVar[bool] = True
    default_description: ClassVar[str] = "An agent"
    when_working: ClassVar[str] = "Its program answers the handshake."

    # a known agent, which sets the driver and the defaults of the other keys
    preset: _PresetName | None = None

    def resolve(self, home: Home) -> Self:
        found = super().resolve(home)
        if self.preset is None or self.shares_sessions:
            return found
        further = PRESETS[self.preset].further_variables(found.env)
        return structs.replace(found, env=further | found.env)

    def install_advice(self) -> str | None:
        for preset in PRESETS.values():
            if preset.program == self.command[0]:
                return f"Run `{preset.install}`, or set the command."
        return None

    def prepare_home(self, path: Path) -> None:
        if self.preset:
            PRESETS[self.preset].prepare_home(PrivateHome(path))

    def start(self, run: Run) -> Driver:
        with lasting_imports():
            defer_models()
            from persona_tasks.runner.drivers.acp.client import AcpDriver
        return AcpDriver(run, self.command)
