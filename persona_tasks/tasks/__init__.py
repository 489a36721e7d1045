"""Tasks from request to ending: intake, the queue, one supervisor each, and their actions."""
