"""Categories: paging for a rare value, a rare combination or a shift in the mix of non-numeric fields."""
