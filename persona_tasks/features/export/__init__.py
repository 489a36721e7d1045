"""One task in forms for other programs. It reads only through actions, wherever it runs."""
