"""A notification: the events that one receiver gets at once, and how they read to a person."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from monitor.core.events import Event, Resolution, Severity

STORM_SIZE = 3
"""This many alerts together are a storm."""
TITLE_LENGTH = 1000
_SEVERITIES = get_args(Severity)

RollUp = Callable[[Iterable[Event]], str | None]


def rank(event: Event) -> int:
    return _SEVERITIES.index(event.severity)


def clip(text: str, length: int) -> str:
    """One line of at most `length` characters, so that a label cannot pose as a line of ours."""
    text = text if len(text) <= length else text[: length - 1] + "…"
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def sentence(event: Event) -> str:
    """The summary, with the series before it unless it names it."""
    named = event.kind == "pipeline" or event.series in event.summary
    return event.summary if named else f"{clip(event.series, 300)}: {event.summary}"


@dataclass
class Group:
    """Incidents that fired together, as they stand once the notification has arrived."""

    id: str
    members: dict[str, Event]
    """Each incident's firing event."""
    events: list[Event]
    """The part of the notification that is about this group."""
    firing: int
    resolutions: set[Resolution | None] = field(default_factory=set)
    """How its members ended, once none is firing."""
    roll_up: RollUp = lambda events: None

    @property
    def is_storm(self) -> bool:
        return len(self.members) >= STORM_SIZE

    @cached_property
    def slice(self) -> str | None:
        """Such as `38 of 40 series with zone=b; 0 of 120 elsewhere`. Slow: never read it under the lock."""
        return self.roll_up(self.members.values()) if self.is_storm else None


@dataclass
class Notification:
    events: list[Event]
    """In the log's order, so firing comes before resolved."""
    groups: list[Group]
    note: str = ""
    """What the hourly cap did."""

    @classmethod
    def of(cls, firing: Event, event: Event) -> "Notification":
        """One end of a lone incident."""
        ended = event.status == "resolved"
        resolutions = {event.resolution} if ended else set()
        return cls([event], [Group(firing.id, {firing.id: firing}, [event], int(not ended), resolutions)])

    @cached_property
    def id(self) -> str:
        """The same for the same events, so that a receiver can tell a retry."""
        ends = " ".join(f"{event.id}/{event.status}" for event in self.events)
        return "msg_" + hashlib.blake2b(ends.encode(), digest_size=12).hexdigest()

    @cached_property
    def firing(self) -> list[Event]:
        return [event for event in self.events if event.status == "firing"]

    @cached_property
    def resolved(self) -> list[Event]:
        return [event for event in self.events if event.status == "resolved"]

    @cached_property
    def ranked(self) -> list[Event]:
        """Each incident's latest event, the most pressing first."""
        latest = {event.id: event for event in self.events}.values()
        return sorted(
            latest, key=lambda e: (e.status != "firing", e.kind != "pipeline", -rank(e), -(e.score or 0))
        )

    @cached_property
    def title(self) -> str:
        if len(self.ranked) == 1:
            return clip(self.line(self.ranked[0]), TITLE_LENGTH)
        counts = []
        if self.firing:
            counts.append(f"{len(self.firing)} firing")
        if self.resolved:
            counts.append(f"{len(self.resolved)} resolved")
        title = f"{len(self.ranked)} alerts: {', '.join(counts)}" if counts[1:] else self._one_sided
        return clip(". ".join(filter(None, [title, self._storm])), TITLE_LENGTH)

    def line(self, event: Event) -> str:
        """One incident in one line."""
        if event.status == "resolved" and (firing := self._firing_by_id.get(event.id)):
            late = ", reported late" if firing.late else ""
            return f"Fired and resolved{late}: {sentence(firing)}"
        return f"{event.status.capitalize()}{', reported late' if event.late else ''}: {sentence(event)}"

    def text(self, most: int) -> list[str]:
        """The lines below the title: up to `most` incidents, a count of the rest, and the note."""
        lines = [clip(self.line(event), TITLE_LENGTH) for event in self.ranked[:most]]
        return (lines if len(self.ranked) > 1 else []) + self.footer(most)

    def footer(self, shown: int) -> list[str]:
        rest = len(self.ranked) - shown
        storm = self._storm if len(self.ranked) == 1 else None
        return list(filter(None, [f"…and {rest} more." if rest > 0 else None, storm, self.note]))

    @property
    def _one_sided(self) -> str:
        return f"{len(self.events)} alerts {self.events[0].status}"

    @cached_property
    def _firing_by_id(self) -> dict[str, Event]:
        return {event.id: event for event in self.firing}

    @cached_property
    def _storm(self) -> str | None:
        """Where the largest storm stands, and what its series have in common."""
        storm = max(self.groups, key=lambda group: len(group.events))
        if not storm.is_storm:
            return None
        size, new = len(storm.members), sum(event.status == "firing" for event in storm.events)
        if not new:
            return (
                f"{storm.firing} of the storm's {size} still firing" if storm.firing else "The storm is over"
            )
        parts = [f"Part of a storm of {size}" if new < size else None, storm.slice]
        return ": ".join(filter(None, parts)) or None
