"""Tasks from receipt to ending: intake, the queue, and one supervisor each."""
