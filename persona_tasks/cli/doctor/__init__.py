"""`persona-tasks doctor`: what would keep a delegation from working, and how to fix it."""
