"""The SQLite file that lists the tasks. All that it says of a pack can be rebuilt."""
