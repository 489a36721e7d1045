"""Choosing lessons, and putting them before a persona or a worker."""
