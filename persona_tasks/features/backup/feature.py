"""Backup and repair, as every program sees them."""

from persona_tasks.feature import Feature

FEATURE = Feature(commands=dict.fromkeys(("verify", "backup", "restore"), "commands"))
