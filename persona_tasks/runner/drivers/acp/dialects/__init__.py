"""What each known agent does beyond ACP, or against it. To add one, write its file and name it."""

from persona_tasks.runner.drivers.acp.dialects.claude import Claude
from persona_tasks.runner.drivers.acp.dialects.codex import Codex
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.drivers.acp.dialects.gemini import Gemini
from persona_tasks.runner.drivers.acp.dialects.opencode import OpenCode

__all__ = ["BY_PRESET", "Dialect", "of_agent"]

BY_PRESET: dict[str, type[Dialect]] = {
    "codex": Codex,
    "opencode": OpenCode,
    "claude": Claude,
    "gemini": Gemini,
}


def of_agent(name: str) -> type[Dialect]:
    """By the name that it gives at the handshake, for a worker without a preset."""
    return next((each for each in BY_PRESET.values() if each.agent_name == name), Dialect)
