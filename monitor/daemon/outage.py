"""Keeping the end of an outage from raising one `no_data` alert for every series.

While nothing comes in the clock stands still, and one `pipeline` alert speaks for all. When points
come back the clock would leap, and find every series silent. So it is held a little longer. A
series that returns meanwhile opens and closes its `no_data` incident with a single point, and that
pair is left out. A series that does not return is reported when the clock moves on.
"""

from collections import Counter

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, from_datetime, wall_clock
from monitor.core.events import Event

_LONGEST_GRACE = 15 * MINUTE


def no_data_waits(settings: Settings) -> list[int]:
    return [rule.no_data for rule in settings.rules if rule.no_data]


class Outage:
    def __init__(self, settings: Settings) -> None:
        self._alerted_at = self._handled = self._until = NEVER
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        self._grace = min(_LONGEST_GRACE, max(no_data_waits(settings), default=0))

    def note(self, alerted_at: int) -> None:
        """A `pipeline` alert has said since this time that nothing comes in."""
        self._alerted_at = alerted_at

    def covers(self, batch: Batch, clock: int) -> bool:
        """Whether the clock should stay where it is, and not follow this batch."""
        if self._grace and self._handled != self._alerted_at and batch.clock > clock:
            self._handled = self._alerted_at
            # Agents that kept their points send the oldest first, and some come back sooner than others.
            self._until = max(batch.clock, clock + wall_clock() - self._alerted_at) + self._grace
        # The batch that passes the end is covered too: it may be long, and hold series' first points.
        covered, self._until = self._until > NEVER, self._until if batch.clock < self._until else NEVER
        return covered


def without_brief_silences(events: list[Event], held_clock: int) -> list[Event]:
    """Without the `no_data` incidents that began before the outage and are over already."""
    ends = Counter(e.id for e in events if e.kind == "no_data" and from_datetime(e.starts_at) <= held_clock)
    return [event for event in events if ends[event.id] < 2]
