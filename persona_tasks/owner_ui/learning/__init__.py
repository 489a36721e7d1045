"""The pages on learning: inbox, lessons, goals, signals and health."""
