"""When a receiver's waiting alerts may leave: the group wait, the rest between updates and the hourly cap."""

import msgspec

from monitor.config.alerts import Receiver
from monitor.core.clock import HOUR, NEVER, to_datetime
from monitor.core.events import Event
from monitor.notify.budget import Budget
from monitor.notify.notification import Announced

_UNLESS = (", unless critical or about the monitor itself,", ", unless about the monitor itself,", "")


def urgency(event: Event) -> int:
    """0, 1 or 2. Lesser alerts do not use up the hourly cap of more urgent ones."""
    return 2 if event.kind == "pipeline" else int(event.severity == "critical")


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

    def released(self, now: int) -> None:
        self._first_arrival, self._last_release = NEVER, now

    def least_urgency(self, now: int, also: int = -1) -> int:
        """What a new alert needs to pass the hourly cap, perhaps after a notification of urgency `also`."""
        cap = self.receiver.hourly_cap
        return sum(count >= cap for count in self._counts(now, also)[1:]) if cap else 0

    def count(self, now: int, gravest: int) -> None:
        """A notification with new alerts has been delivered."""
        state = self.state
        state.hour_start, state.count, state.critical, state.pipeline = self._counts(now, gravest)

    def note(self, now: int, gravest: int, was_held: bool) -> str:
        """What such a notification should say about the cap."""
        is_summary = was_held and not self.least_urgency(now)
        notes = ["This is the summary of the alerts that the hourly cap held back."] * is_summary
        if least := self.least_urgency(now, gravest):
            until = to_datetime(self._counts(now, gravest)[0] + HOUR)
            notes.append(
                f"The hourly cap of {self.receiver.hourly_cap} notifications is reached. "
                f"Further alerts{_UNLESS[least - 1]} are held, and come as one summary at {until:%H:%M} UTC."
            )
        return " ".join(notes)

    def _counts(self, now: int, also: int) -> list[int]:
        """The hour's start, and how many of its notifications had at least each urgency."""
        start, *counts = self.state.hour_start, self.state.count, self.state.critical, self.state.pipeline
        if not 0 <= now - start < HOUR:
            start, counts = now, [0, 0, 0]
        return [start, *(count + (also >= least) for least, count in enumerate(counts))]
