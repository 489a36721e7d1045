"""Waking, as every program sees it."""

from persona_tasks.feature import Feature
from persona_tasks.features.wake.contract import WakeSettings

FEATURE = Feature(commands={"wake": "commands"}, settings=WakeSettings)
