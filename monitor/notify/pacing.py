"""When a receiver's waiting alerts may leave: the group wait, the open storm and the hourly cap."""

from enum import IntEnum

import msgspec

from monitor.config.alerts import Receiver
from monitor.core.clock import HOUR, NEVER, to_datetime
from monitor.core.events import Event


class Urgency(IntEnum):
    """Lesser alerts do not use up the hourly cap of more urgent ones."""

    ORDINARY = 0
    CRITICAL = 1
    PIPELINE = 2
    BEYOND_ANY = 3


_HELD = {
    Urgency.CRITICAL: "Further alerts, unless critical or about the monitor itself,",
    Urgency.PIPELINE: "Further alerts, unless about the monitor itself,",
    Urgency.BEYOND_ANY: "Further alerts",
}


def urgency(event: Event) -> Urgency:
    if event.kind == "pipeline":
        return Urgency.PIPELINE
    return Urgency.CRITICAL if event.severity == "critical" else Urgency.ORDINARY


class Pace(msgspec.Struct):
    """The part that outlives a restart."""

    storm: str = ""
    storm_start: int = NEVER
    hour_start: int = NEVER
    announced: int = 0
    """Notifications with new alerts since `hour_start`."""
    critical: int = 0
    pipeline: int = 0
    """Those of them that were at least this urgent."""


class Pacer:
    """Every span is checked at both ends, so that a wall clock that is set back holds nothing."""

    def __init__(self, receiver: Receiver, pace: Pace) -> None:
        self.receiver = receiver
        self.pace = pace
        self._first_arrival = self._last_arrival = self._last_release = NEVER
        self.held_by_cap = False

    def arrived(self, now: int, alone: bool) -> None:
        self._last_arrival = now
        if alone or self._first_arrival == NEVER:
            self._first_arrival = now

    def gathering(self, now: int) -> bool:
        """Whether more of the same burst may still come."""
        wait = self.receiver.group_wait
        longest = max(wait, self.receiver.group_max_wait)
        return 0 <= now - self._last_arrival < wait and 0 <= now - self._first_arrival < longest

    def resting(self, now: int) -> bool:
        """Whether it is too soon for more news of a storm."""
        return 0 <= now - self._last_release < self.receiver.storm_interval

    def open_storm(self, now: int) -> str | None:
        return self.pace.storm if 0 <= now - self.pace.storm_start < self.receiver.storm_window else None

    def least_urgency(self, now: int) -> Urgency:
        """What a new alert needs to pass the hourly cap."""
        cap, pace = self.receiver.hourly_cap, self.pace
        if cap is None or not self._is_same_hour(now):
            return Urgency.ORDINARY
        return Urgency(sum(count >= cap for count in (pace.announced, pace.critical, pace.pipeline)))

    def released(self, now: int) -> None:
        self._first_arrival, self._last_release = NEVER, now

    def announced(self, now: int, gravest: Urgency, new_storm: str | None) -> str:
        """Count a notification with new alerts, and give what it should say about the cap."""
        pace, notes, was_capped = self.pace, [], self.least_urgency(now)
        if new_storm:
            pace.storm, pace.storm_start = new_storm, now
        if not self._is_same_hour(now):
            pace.hour_start, pace.announced, pace.critical, pace.pipeline = now, 0, 0, 0
        pace.announced += 1
        pace.critical += gravest >= Urgency.CRITICAL
        pace.pipeline += gravest >= Urgency.PIPELINE
        if self.held_by_cap and not was_capped:
            self.held_by_cap = False
            notes.append("This is the summary of the alerts that the hourly cap held back.")
        if least := self.least_urgency(now):
            until = to_datetime(pace.hour_start + HOUR)
            notes.append(
                f"The hourly cap of {self.receiver.hourly_cap} notifications is reached. "
                f"{_HELD[least]} are held, and come as one summary at {until:%H:%M} UTC."
            )
        return " ".join(notes)

    def _is_same_hour(self, now: int) -> bool:
        return 0 <= now - self.pace.hour_start < HOUR
