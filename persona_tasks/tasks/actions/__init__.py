"""What a persona, an owner or a script can ask of tasks."""
