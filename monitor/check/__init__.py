"""`monitor check`: what would happen if the daemon were started with these settings."""
