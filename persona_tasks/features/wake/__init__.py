"""Tells a Claude Code or Codex conversation that one of its tasks is ready."""
