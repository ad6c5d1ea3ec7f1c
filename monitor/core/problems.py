"""A problem: the alerts that have one cause."""

from datetime import datetime
from typing import Literal

import msgspec

from monitor.core.events import Resolution, Role, Severity

MOST_LISTED = 50
"""A problem lists this many of its alerts, and as many related series."""


class Member(msgspec.Struct, frozen=True, kw_only=True):
    """One alert of a problem."""

    id: str
    """The `id` of its events."""
    kind: str
    series: str
    summary: str
    starts_at: datetime
    ends_at: datetime | None = None
    peak_score: float | None = None


class Suspect(msgspec.Struct, frozen=True):
    """Where to look for a problem's cause."""

    labels: dict[str, str]
    """`__name__` may be among them."""
    why: str


class Hurt(msgspec.Struct, frozen=True):
    """Harm that a problem has done to a service, a host or a slice."""

    labels: dict[str, str]
    role: Role
    worst: str
    """Such as `12% of requests fail, usually 0.2%`."""


class Share(msgspec.Struct, frozen=True):
    """The first suspect's part in what the alerting series of one metric have gained or lost."""

    metric: str
    direction: str
    share: float


class Problem(msgspec.Struct, frozen=True, kw_only=True):
    """A problem as it stands at one moment."""

    id: str
    """The `problem` of its alerts' events."""
    title: str
    """Such as `host=db3 is down: 39 series stopped`."""
    status: Literal["firing", "resolved"]
    severity: Severity
    """The highest that it has reached."""
    scope: dict[str, str]
    """The labels that all its series share. `__name__` is the metric's name."""
    suspects: list[Suspect] = []
    """The most likely first."""
    hurt: list[Hurt] = []
    share: Share | None = None
    starts_at: datetime
    ends_at: datetime | None = None
    resolution: Resolution | None = None
    size: int
    """How many series have alerted."""
    firing: int
    """How many of its alerts are open."""
    peak_score: float | None = None
    first: str | None = None
    """The series that moved first, if one moved before the others."""
    members: list[Member] = []
    """The earliest alert, then the gravest, up to `MOST_LISTED`."""
    related: list[str] = []
    """Series in its scope that moved at the same time without alerting."""
    slice: str | None = None
    """The part of the fleet that it is in, such as `38 of 40 series with zone=b; 0 of 120 elsewhere`."""
    merged: list[str] = []
    """The ids of problems that turned out to be part of it. Their alerts keep those ids."""
    notified: dict[str, str] = {}
    """By receiver: `sent`, `queued`, `digest`, `silenced` or `trial`. A replay says what would happen."""
    url: str | None = None


class Telling(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that a receiver would be told about a problem: a line of `replay --notifications`."""

    at: datetime
    receiver: str
    problem: str
    change: Literal["opened", "updated", "ended"]
    severity: Severity
    title: str
    suspects: list[Suspect]
