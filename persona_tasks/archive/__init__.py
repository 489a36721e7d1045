"""Packs, the catalogue and the budgets. Synchronous and thread-safe."""
