"""Usage, as every program sees it."""

from persona_tasks.feature import Feature

FEATURE = Feature(commands={"usage": "commands"})
