"""Looking after an archive: verify, salvage, backup and restore."""
