"""Forgetting for good: what a request reaches, and the erasure of its files."""
