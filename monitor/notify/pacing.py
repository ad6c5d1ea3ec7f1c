"""When a receiver's waiting alerts may leave: the group wait, the open storm and the hourly cap."""

import msgspec

from monitor.config.alerts import Receiver
from monitor.core.clock import HOUR, NEVER, to_datetime


class Pace(msgspec.Struct):
    """The part that outlives a restart."""

    storm: str = ""
    storm_start: int = NEVER
    hour_start: int = NEVER
    announced: int = 0
    """Notifications with new alerts since `hour_start`."""


class Pacer:
    """Every span is checked at both ends, so that a wall clock that is set back holds nothing."""

    def __init__(self, receiver: Receiver, pace: Pace) -> None:
        self.receiver = receiver
        self.pace = pace
        self._first_arrival = self._last_arrival = self._last_release = NEVER
        self._held_by_cap = False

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

    def holds_back(self, now: int) -> bool:
        """Whether the cap keeps the new alerts that are waiting."""
        capped = self._is_capped(now)
        self._held_by_cap |= capped
        return capped

    def released(self, now: int) -> None:
        self._first_arrival, self._last_release = NEVER, now

    def announced(self, now: int, new_storm: str | None) -> str:
        """Count a notification with new alerts, and give what it should say about the cap."""
        pace, notes = self.pace, []
        if new_storm:
            pace.storm, pace.storm_start = new_storm, now
        if not self._is_same_hour(now):
            pace.hour_start, pace.announced = now, 0
        pace.announced += 1
        if self._held_by_cap:
            self._held_by_cap = False
            notes.append("This is the summary of the alerts that the hourly cap held back.")
        if self._is_capped(now):
            until = to_datetime(pace.hour_start + HOUR)
            notes.append(
                f"The hourly cap of {self.receiver.hourly_cap} notifications is reached. "
                f"Further alerts are held, and come as one summary at {until:%H:%M} UTC."
            )
        return " ".join(notes)

    def _is_same_hour(self, now: int) -> bool:
        return 0 <= now - self.pace.hour_start < HOUR

    def _is_capped(self, now: int) -> bool:
        cap = self.receiver.hourly_cap
        return cap is not None and self.pace.announced >= cap and self._is_same_hour(now)
