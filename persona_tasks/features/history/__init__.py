"""Sessions that agents recorded earlier: imported as they are, or replayed as a task."""
