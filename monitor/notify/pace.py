"""When a receiver's waiting alerts may leave: the group wait, the rest between updates and the hourly cap."""

from enum import IntEnum

import msgspec

from monitor.config.alerts import Receiver
from monitor.core.clock import HOUR, NEVER, to_datetime
from monitor.core.events import Event
from monitor.notify.budget import Budget
from monitor.notify.groups import Announced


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


class ReceiverState(msgspec.Struct):
    """What is stored for a receiver, beside its legs."""

    hour_start: int = NEVER
    count: int = msgspec.field(default=0, name="announced")
    """Notifications with new alerts since `hour_start`."""
    critical: int = 0
    pipeline: int = 0
    """Those of them that were at least this urgent."""
    announced: dict[str, Announced] = msgspec.field(default_factory=dict, name="groups")
    budget: Budget = msgspec.field(default_factory=Budget)


class Pace:
    """Every span is checked at both ends, so that a wall clock that is set back holds nothing."""

    def __init__(self, receiver: Receiver, state: ReceiverState) -> None:
        self.receiver = receiver
        self.state = state
        self._first_arrival = self._last_arrival = self._last_release = NEVER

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
        """Whether it is too soon for more news of a problem."""
        return 0 <= now - self._last_release < self.receiver.storm_interval

    def least_urgency(self, now: int) -> Urgency:
        """What a new alert needs to pass the hourly cap."""
        cap, state = self.receiver.hourly_cap, self.state
        if cap is None or not self._is_same_hour(now):
            return Urgency.ORDINARY
        return Urgency(sum(count >= cap for count in (state.count, state.critical, state.pipeline)))

    def released(self, now: int) -> None:
        self._first_arrival, self._last_release = NEVER, now

    def announced(self, now: int, gravest: Urgency, was_held: bool) -> str:
        """Count a notification with new alerts, and give what it should say about the cap."""
        state, notes, was_capped = self.state, [], self.least_urgency(now)
        if not self._is_same_hour(now):
            state.hour_start, state.count, state.critical, state.pipeline = now, 0, 0, 0
        state.count += 1
        state.critical += gravest >= Urgency.CRITICAL
        state.pipeline += gravest >= Urgency.PIPELINE
        if was_held and not was_capped:
            notes.append("This is the summary of the alerts that the hourly cap held back.")
        if least := self.least_urgency(now):
            until = to_datetime(state.hour_start + HOUR)
            notes.append(
                f"The hourly cap of {self.receiver.hourly_cap} notifications is reached. "
                f"{_HELD[least]} are held, and come as one summary at {until:%H:%M} UTC."
            )
        return " ".join(notes)

    def _is_same_hour(self, now: int) -> bool:
        return 0 <= now - self.state.hour_start < HOUR
