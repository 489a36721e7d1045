"""What runs beside a worker, and how the daemon starts and reads it. It knows no archive."""
