"""Full-text search. The index is disposable: all of it can be built again from the packs."""
