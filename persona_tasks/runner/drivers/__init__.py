"""A driver turns one agent protocol into events, and does nothing else."""
