"""Whether guidance helps: candidates, their trials, and publishing what has passed."""
