"""What every kind of unit has: a slot, ticks, silence, eviction, incidents and saving."""
