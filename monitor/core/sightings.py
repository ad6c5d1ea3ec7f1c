"""What the engine sees short of an alert. Problems are judged by it, so it travels in the event log too."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MINUTE

Sighting = tuple[int, int, str, float]
"""An event time, one of the kinds below, a series' key, and a number that depends on the kind."""

FLOWING = 0
"""Points came from this time until the number's, with no pause longer than `PAUSE`. It has no key."""
JOINED = 1
"""The series has begun or come back. The number is the time of its first point."""
MOVED = 2
"""The number is a score that is above `NOTABLE`, or that belongs to an open incident."""
STOPPED = 3
"""The series has fallen silent. The number is the time of its last point."""
LEFT = 4
"""The series is forgotten. The number is 1 if it was told to relearn."""
ABNORMAL = 5
"""In place of `MOVED`, for a score above 1 whose value is outside its band."""

NOTABLE = 0.75
PAUSE = 5 * MINUTE


class Sightings(NamedTuple):
    """A record of the event log. As a tuple, it is told from an `Event` without a tag."""

    items: list[Sighting]
    clock: int
    """The log holds all that this shard has seen up to this time."""
    shard: int = 0
    shards: int = 1


def sightings_in(keys: list[str], rows: NDArray[np.void]) -> list[Sighting]:
    """Those that `SCORE` rows show."""
    if not len(rows):
        return []
    times = np.sort(rows["time"], kind="stable")
    pauses = np.flatnonzero(np.diff(times) > PAUSE)
    spans = zip(times[np.append(0, pauses + 1)].tolist(), times[np.append(pauses, -1)].tolist(), strict=True)
    moved = rows[(rows["score"] > NOTABLE) | rows["firing"]]
    outside = (moved["score"] > 1) & ~(
        (moved["lower"] <= moved["value"]) & (moved["value"] <= moved["upper"])
    )
    columns = moved["time"], np.where(outside, ABNORMAL, MOVED), moved["series"], moved["score"]
    scores = zip(*(column.tolist() for column in columns), strict=True)
    found: list[Sighting] = [(first, FLOWING, "", last) for first, last in spans]
    return found + [(time, kind, keys[series], score) for time, kind, series, score in scores]
