"""The other machine: `persona-tasks worker` and all that it runs."""
