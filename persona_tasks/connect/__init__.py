"""Registers the persona's tools in an agent host's own settings."""
