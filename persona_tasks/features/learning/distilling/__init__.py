"""Has a worker turn signals and results into proposals."""
