"""Frees the space of ended tasks, and keeps their receipts and what is cited."""
