"""Goals, and the rings within them."""
