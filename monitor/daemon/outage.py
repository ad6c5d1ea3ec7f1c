"""Keeping the end of an outage from raising one `no_data` alert for every series.

While nothing comes in the clock stands still, and one `pipeline` alert speaks for all. When points
come back the clock would leap, and find every series silent. So it is held a little longer. A
series that returns meanwhile opens and closes its `no_data` incident with a single point, and that
pair is left out. A series that does not return is reported when the clock moves on.
"""

from collections import Counter

from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, NEVER, from_datetime, wall_clock
from monitor.core.events import Event

_LONGEST_GRACE = 15 * MINUTE


def no_data_waits(settings: Settings) -> list[int]:
    return [rule.no_data for rule in settings.rules if rule.no_data]


class Outage:
    """The leader's alarms tell it of an outage, and the first reader tells the shards."""

    def __init__(self, settings: Settings) -> None:
        self.alerted_at = NEVER
        """A `pipeline` alert has said since this time that nothing comes in."""
        self._handled = self._until = self._clock = NEVER
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        self._grace = min(_LONGEST_GRACE, max(no_data_waits(settings), default=0))

    def resumes_until(self, clock: int) -> int:
        """The event time that must be reached before the shards' clocks follow the input again."""
        if self._grace and self._handled != self.alerted_at and clock > self._clock > NEVER:
            self._handled = self.alerted_at
            # Agents that kept their points send the oldest first, and some come back sooner than others.
            self._until = max(clock, self._clock + wall_clock() - self.alerted_at) + self._grace
        self._clock = max(self._clock, clock)
        return self._until


def without_brief_silences(events: list[Event], held_clock: int) -> list[Event]:
    """Without the `no_data` incidents that began before the outage and are over already."""
    ends = Counter(e.id for e in events if e.kind == "no_data" and from_datetime(e.starts_at) <= held_clock)
    return [event for event in events if ends[event.id] < 2]
