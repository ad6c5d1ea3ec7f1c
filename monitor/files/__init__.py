"""Reading history from files."""
