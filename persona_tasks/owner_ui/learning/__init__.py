"""The pages on learning: inbox, lessons, goals, signals, changes and health."""
