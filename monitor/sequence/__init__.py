"""Everything that depends on timing: the order of points, their dates and the clock."""
