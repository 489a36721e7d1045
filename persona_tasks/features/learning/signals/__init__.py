"""Signs that something could be learned, such as a failure or a correction."""
