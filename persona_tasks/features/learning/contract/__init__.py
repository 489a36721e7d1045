"""The shapes of goals, rings, signals and lessons."""
