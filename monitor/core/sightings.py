"""What the engine sees short of an alert. Problems are judged by it, so it travels in the event log too."""

from math import nan
from typing import Any, NamedTuple

from monitor.core.clock import MINUTE

Reading = tuple[float, float, float, int, float, int]
"""A point's score, value and expected value; the time since the point before; the level just before it; and
a bit for each number of days ago whose course an abnormal series follows instead of its forecast.
"""
UNTRACED = 0, nan, 0
"""The last three, for a unit of several series."""
Sighting = tuple[int, int, str, Any]
"""An event time, one of the kinds below, a series' key, and what the kind says."""
Stored = tuple[int, int, str, float | Reading | bytes]
"""The same, for a decoder. Logs of format 3 have a score in place of a reading."""

FLOWING = 0
"""Points came from this time until the one given, with no pause longer than `PAUSE`. It has no key."""
JOINED = 1
"""The series has begun or come back. With the time of its first point."""
MOVED = 2
"""The reading of a point that scores above `NOTABLE`, or that belongs to an open incident."""
STOPPED = 3
"""The series has fallen silent. With the time of its last point."""
LEFT = 4
"""The series is forgotten. With 1 if it was told to relearn."""
ABNORMAL = 5
"""In place of `MOVED`, for a point of an incident that scores above 1 or lies outside its band."""
SKETCH = 6
"""The series has fired. With a byte for each cell of the sketch of its residuals until then."""
HELD = 7
"""In place of `MOVED`, for a point that a verdict holds back."""
JUDGED = 8
"""The series has fired as it did in a problem that was marked wrong. With a `Judged`, in MessagePack."""

NOTABLE = 0.75
DAYS_BACK = 5
"""A reading looks this far back, which on any weekday takes in a Sunday."""
PAUSE = 5 * MINUTE


class Sightings(NamedTuple):
    """A record of the event log. As a tuple, it is told from an `Event` without a tag."""

    items: list[Stored]
    clock: int
    """The log holds all that this shard has seen up to this time."""
    shard: int = 0
    shards: int = 1
