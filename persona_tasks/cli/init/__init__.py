"""`persona-tasks init`: from nothing to a first task."""
