"""What every kind of unit has: a slot, ticks, silence, eviction, calibration, incidents and saving.

A `table` holds one record for each series and sees it through its `lifecycle`. A kind in which each
series is a unit extends `single.SinglePool`; one that judges series together extends `composite.unit.Unit`.
"""
