"""Work on other machines: the daemon's reception, and the `worker` command that calls it."""
