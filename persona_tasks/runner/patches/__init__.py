"""What a task changed in its copy: made into a patch, and merged into the project."""
