"""Lessons as files: evo-memory's, SKILL.md and the JSON bundle. The catalogue stays the truth."""
