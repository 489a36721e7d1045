"""A notice on the desktop of the daemon's machine, when a task has a request or a question."""
