"""Files, processes, logs and text. Nothing here knows of tasks."""
