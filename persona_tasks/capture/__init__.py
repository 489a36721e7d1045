"""Moves material into the archive: spooled events, the report, the transcript and files."""
