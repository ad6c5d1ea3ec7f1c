"""What is remembered about an incident until every receiver has heard its end."""

import msgspec

from monitor.core.events import Event


class Leg(msgspec.Struct, omit_defaults=True):
    """How far one receiver has got with one incident."""

    group: str = ""
    """Stored before the first attempt, so that after a crash the receiver counts as perhaps told."""
    told: bool = False
    done: bool = False


class Incident(msgspec.Struct, omit_defaults=True):
    firing: Event
    fired: int
    """Its place in the order of all events, as `ended` is the resolved event's."""
    resolved: Event | None = None
    ended: int = 0
    held: bool = False
    """It began long before the first start, and waits to show whether it is still open."""
    legs: dict[str, Leg] = {}

    @property
    def id(self) -> str:
        return self.firing.id

    @property
    def record(self) -> str:
        """Its name in the store. A storm's names are neighbours, so writing it touches few pages."""
        return f"{self.fired}-{self.firing.id}"
