"""What tasks used and cost, by day, worker, model and project."""
