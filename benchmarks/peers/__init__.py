"""Other ways to score the same points. Each takes a row a time and a column a series."""
