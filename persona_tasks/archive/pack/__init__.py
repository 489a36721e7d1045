"""One task's file: checksummed commits of documents. docs/reference/storage.md has the format."""
