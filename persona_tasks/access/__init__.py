"""Who may come in over TCP: tokens, logins, and the roles that each route admits."""
