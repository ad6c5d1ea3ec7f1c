"""Outliers among the rows of a table, by the classic methods."""
