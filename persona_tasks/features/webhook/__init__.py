"""Tells the operator's server when a task is ready."""
