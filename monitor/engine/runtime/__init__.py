"""What every kind of unit has: a slot, ticks, silence, eviction, calibration, incidents and saving.

A `table` holds one record for each series and sees it through its `lifecycle`. In a `pool`, each record
is a unit's: that of a `single` series, or the head of a composite unit, whose members are a table too.
"""
