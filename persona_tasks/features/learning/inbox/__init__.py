"""All that waits for the owner's decision."""
