"""Verify, salvage, backup and restore."""
