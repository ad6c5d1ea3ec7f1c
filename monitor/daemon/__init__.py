"""`monitor run`: the stages joined into a process that can be killed at any moment."""
