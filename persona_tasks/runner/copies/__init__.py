"""A private copy of a project, for a worker or a check to work in."""
