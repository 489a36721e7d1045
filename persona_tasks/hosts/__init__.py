"""Where work runs: the detached runner, its spool and its drivers. Knows no archive."""
