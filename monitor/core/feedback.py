"""What operators tell the monitor: verdicts and changes, and the commands that carry them to the engine.

Commands travel in the point log, so recovery repeats them in place.
"""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec.structs import replace

from monitor.core.events import Event, Role
from monitor.core.matcher import Matcher
from monitor.core.series import stable_hash

Judgement = Literal["wrong", "useful", "missed"]
Note = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """An operator's judgement of an alert, or of an incident that had none."""

    id: str
    verdict: Judgement
    series: str
    """The series' key or, for `missed`, a matcher."""
    at: datetime
    """A time in the incident."""
    given_at: datetime
    """The event time at which it was given."""
    comment: str = ""
    incident: str | None = None
    """The id of the alert that was judged. The fields below describe it, or what was seen of a missed one."""
    direction: Literal["up", "down"] | None = None
    peak_score: float | None = None
    peak_deviation: float | None = None
    lasted_seconds: float | None = None
    """None while the alert is firing."""
    problem: str | None = None
    """Set if it was given to a whole problem. All that name one problem are given and withdrawn as one."""
    part: Role | None = None
    """The series' role, if that problem had several symptoms. `wrong` is then about them all together."""

    @classmethod
    def on(cls, alert: Event, verdict: Judgement, given_at: datetime, comment: str = "") -> "Verdict":
        """From an alert's latest event. An alert has one verdict, so a second one replaces the first."""
        deviation = alert.peak_deviation or (alert.value or 0) - (alert.expected or 0)
        return cls(
            id=short_id(alert.id),
            verdict=verdict,
            series=alert.series,
            at=alert.starts_at,
            given_at=given_at,
            comment=comment,
            incident=alert.id,
            direction="up" if deviation > 0 else "down",
            peak_score=alert.peak_score or alert.score,
            peak_deviation=deviation,
            lasted_seconds=(alert.ends_at - alert.starts_at).total_seconds() if alert.ends_at else None,
        )

    @classmethod
    def on_problem(
        cls,
        problem: str | None,
        alerts: list[Event],
        verdict: Judgement,
        given_at: datetime,
        comment: str = "",
    ) -> list["Verdict"]:
        several = verdict == "wrong" and len({alert.name for alert in alerts}) > 1
        return [
            replace(
                cls.on(alert, verdict, given_at, comment),
                problem=problem,
                part=alert.role if several else None,
            )
            for alert in alerts
        ]

    @classmethod
    def missed(cls, series: str, at: datetime, given_at: datetime, comment: str = "") -> "Verdict":
        entry_id = short_id(series, at.timestamp())
        return cls(id=entry_id, verdict="missed", series=series, at=at, given_at=given_at, comment=comment)

    def with_near_miss(self, miss: "NearMiss") -> "Verdict":
        direction = "up" if miss.deviation > 0 else "down"
        return replace(self, direction=direction, peak_score=miss.score, peak_deviation=miss.deviation)

    @property
    def is_open(self) -> bool:
        return self.incident is not None and self.lasted_seconds is None

    def is_about(self, key: str) -> bool:
        return selector(self.series)(key) if self.verdict == "missed" else self.series == key


class Judged(NamedTuple):
    """What a `wrong` on a problem of several symptoms says of a later alert that has one of them."""

    problem: str
    symptoms: int
    traffic: bool
    """How many symptoms it had, and whether traffic was one."""
    deviation: float
    lasted: int
    """How far and for how long the alert may go."""


class NearMiss(NamedTuple):
    """The nearest that a series came to paging, around some time."""

    series: str
    score: float
    deviation: float
    last: int
    """The time of its latest point."""


class ChangeMarker(msgspec.Struct, frozen=True, kw_only=True):
    """A deploy or another deliberate change to the series that a matcher selects."""

    id: str
    matcher: str
    at: datetime
    note: str
    given_at: datetime
    """The event time at which it was given."""

    @classmethod
    def of(cls, matcher: str, at: datetime, note: str, given_at: datetime) -> "ChangeMarker":
        entry_id = short_id(matcher, at.timestamp(), note)
        return cls(id=entry_id, matcher=matcher, at=at, note=note, given_at=given_at)


@lru_cache(1024)
def selector(series: str) -> Callable[[str], bool]:
    """Tells the keys that a matcher selects. A key selects itself, even if it does not read as a matcher."""
    try:
        matcher = Matcher(series)
    except ValueError:
        return series.__eq__
    return lambda key: key == series or matcher.matches_key(key)


def short_id(*parts: object) -> str:
    """Eight hexadecimal digits, so that an id can be typed and fits the `verdict` column of a score."""
    return stable_hash(repr(parts), 4).hex()


class Relearn(msgspec.Struct, frozen=True, tag="relearn"):
    """Forget the matching units."""

    matcher: str


class Judge(msgspec.Struct, frozen=True, tag="judge"):
    verdict: Verdict
    others: tuple[Verdict, ...] = ()
    """On the other alerts of its problem."""


class Finish(msgspec.Struct, frozen=True, tag="finish"):
    """The final figures of a verdict that was given while its alert fired."""

    verdict: Verdict


class Mark(msgspec.Struct, frozen=True, tag="mark"):
    change: ChangeMarker


class Withdraw(msgspec.Struct, frozen=True, tag="withdraw"):
    """Undo a verdict or a change marker."""

    id: str


Command: TypeAlias = Relearn | Judge | Finish | Mark | Withdraw
