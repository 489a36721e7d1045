"""Runs a task's check on a copy that is thrown away."""
