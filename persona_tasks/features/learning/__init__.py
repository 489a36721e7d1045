"""Goals, rings, signals and lessons: agents propose, the owner decides, and all cite evidence."""
