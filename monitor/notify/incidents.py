"""What is remembered about an incident until every receiver has heard its end."""

import msgspec
from msgspec.structs import replace

from monitor.core.clock import to_datetime
from monitor.core.delivery import Outcome
from monitor.core.events import Event, Severity, graver, raised


class Leg(msgspec.Struct, omit_defaults=True, gc=False):
    """How far one receiver has got with one incident."""

    group: str = ""
    """Set while its start may have arrived. That is stored before the attempt, so a crash cannot hide it."""
    told: bool = False
    done: bool = False
    escalated: Severity | bool = False
    """The receiver gets it only because its problem became this severe, and gets it so."""

    def as_sent(self, event: Event) -> Event:
        return _raised(event, self.escalated)


class Incident(msgspec.Struct, omit_defaults=True, gc=False):
    firing: Event
    fired: int
    """Its place in the order of all events, as `ended` is the resolved event's."""
    resolved: Event | None = None
    ended: int = 0
    held: bool = False
    """It began long before the first start, and waits to show whether it is still open."""
    escalated: Severity | bool = False
    """What its problem has risen to since it fired."""
    legs: dict[str, Leg] = {}
    withheld: dict[str, Outcome] = {}
    """By the name of each receiver that has no leg: why not."""

    @property
    def id(self) -> str:
        return self.firing.id

    @property
    def problem(self) -> str:
        """An id by which its problem can be looked up. Alerts stored in format 1 name none."""
        return self.firing.problem or self.firing.id

    @property
    def current(self) -> Event:
        """The firing event with the severity that it has now."""
        return _raised(self.firing, self.escalated)


def _raised(event: Event, to: Severity | bool) -> Event:
    return replace(event, severity=graver(event.severity, raised(to))) if to else event


def withdrawal(firing: Event, now: int) -> Event:
    at = max(to_datetime(now), firing.at)
    summary = f"{firing.series} is no longer reported here, because this receiver was removed."
    return replace(
        firing, status="resolved", at=at, ends_at=at, summary=summary, late=False, resolution="data_stopped"
    )
