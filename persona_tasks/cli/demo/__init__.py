"""A small scripted ACP agent, for trying persona-tasks without a key."""
