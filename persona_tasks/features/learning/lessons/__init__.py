"""A lesson from its proposal to its retirement."""
