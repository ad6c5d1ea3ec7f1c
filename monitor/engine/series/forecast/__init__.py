"""What a series is expected to do: fitted once a day in Python, and read for every point."""
