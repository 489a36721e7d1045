"""The names and shapes that every other part shares. No I/O."""
