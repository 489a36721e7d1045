"""The commands that match the owner's learning pages. Each module loads only when it is called."""
