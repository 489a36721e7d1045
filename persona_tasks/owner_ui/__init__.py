"""The owner's pages. They reach data only through the action table."""
