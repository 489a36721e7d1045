"""Sessions that an agent recorded earlier, archived as tasks."""
