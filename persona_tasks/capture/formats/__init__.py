"""Each agent's events in one neutral form, for reports and transcripts. No I/O."""
