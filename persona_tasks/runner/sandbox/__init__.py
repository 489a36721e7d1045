"""Confines a worker. `planning` decides what it reaches; `bubblewrap` and `seatbelt` enforce it."""
