"""Rules: how series that match a selector are judged, and which of them together."""

import datetime as dt
import inspect
import math
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

import msgspec

from monitor.config.types import Duration, Section
from monitor.core.clock import DAY, HOUR, WEEK, from_datetime, to_datetime
from monitor.core.conventions import signal_of
from monitor.core.events import Role, Severity
from monitor.core.matcher import Matcher

MAX_CATEGORIES = 8
Sensitivity = Annotated[float, msgspec.Meta(gt=0, le=1000)]
Detector = Literal["season", "features", "lof", "iforest"]
"""The parts of detection. Leaving one out shows what it is worth."""
_Size = Annotated[float, msgspec.Meta(ge=0)]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DayName = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Window(Section, frozen=True, kw_only=True):
    """A holiday (`date`), a span (`start` and `end`) or a routine (`at`, `lasts` and maybe `days`).

    Times without an offset are in the series' time zone.
    """

    date: dt.date | None = None
    start: str | None = None
    end: str | None = None
    at: str | None = None
    lasts: Duration | None = None
    days: tuple[Weekday, ...] = get_args(Weekday)
    name: str | None = None
    like: DayName | None = None
    """With it, a `date` is judged as that kind of day, and not left out."""

    def __post_init__(self) -> None:
        given = {field for field in ("date", "start", "end", "at", "lasts") if getattr(self, field)}
        if given not in ({"date"}, {"start", "end"}, {"at", "lasts"}):
            raise ValueError("a calendar entry has `date`, or `start` and `end`, or `at` and `lasts`")
        if self.like and not self.date:
            raise ValueError("`like` needs a `date`")
        if self.lasts and self.lasts >= WEEK:
            raise ValueError("a routine lasts less than 1w")
        if any(end <= start for start, end in self.spans_near(0, dt.UTC)):
            raise ValueError("a calendar entry must end after it starts")

    def like_day(self) -> tuple[int, int]:
        """The date in days since 1970, and the number of the weekday that it is like."""
        assert self.date
        return (self.date - dt.date(1970, 1, 1)).days, get_args(DayName).index(self.like)

    def spans_near(self, time: int, zone: dt.tzinfo) -> list[tuple[int, int]]:
        """Starts and ends in event time, including all that touch the day after `time`."""

        def instant(moment: dt.datetime) -> int:
            return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone))

        if self.date:
            midnight = dt.datetime.combine(self.date, dt.time())
            return [(instant(midnight), instant(midnight + dt.timedelta(days=1)))]
        if self.start and self.end:
            start, end = map(dt.datetime.fromisoformat, (self.start, self.end))
            return [(instant(start), instant(end))]
        assert self.at and self.lasts
        clock = dt.time.fromisoformat(self.at)
        dates = (to_datetime(day).date() for day in range(time - self.lasts - DAY, time + 3 * DAY, DAY))
        wanted = (date for date in dates if get_args(Weekday)[date.weekday()] in self.days)
        starts = (instant(dt.datetime.combine(date, clock)) for date in wanted)
        return [(start, start + self.lasts) for start in starts]


class Plugin(Section, frozen=True, kw_only=True):
    """A river anomaly detector. A parameter that is an estimator is a mapping of `class` and `params`."""

    path: str = msgspec.field(name="class")
    params: dict[str, Any] = msgspec.field(default_factory=dict)
    threshold: float
    """The detector's own score above which a point is anomalous."""
    warm_up: Annotated[int, msgspec.Meta(ge=1)] = 500
    """How many points it learns before it may page."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.threshold):
            raise ValueError("a plug-in's threshold is a finite number")
        self.build(0)

    def __hash__(self) -> int:
        return hash((self.path, self.threshold))

    def build(self, seed: int) -> Any:
        """A fresh detector. It is given `seed` if it takes one and the rule sets none."""
        return _build(self.path, self.params, seed, inner=False)


def _build(path: str, params: dict[str, Any], seed: int, inner: bool) -> Any:
    from river import base  # slow to import, so only where a rule has a plug-in

    kinds = base.Base if inner else (base.AnomalyDetector, base.SupervisedAnomalyDetector)
    try:
        kind = pkgutil.resolve_name(path)
    except Exception as error:
        raise ValueError(f"cannot import the plug-in {path!r}: {error}") from None
    if not (isinstance(kind, type) and issubclass(kind, kinds)):
        raise ValueError(f"{path!r} is not a river {'estimator' if inner else 'anomaly detector'} class")
    arguments = {"seed": seed} if "seed" in inspect.signature(kind).parameters else {}
    for name, value in params.items():
        if isinstance(value, dict) and "class" in value:
            value = _build(value["class"], value.get("params", {}), seed, inner=True)
        arguments[name] = value
    try:
        return kind(**arguments)
    except Exception as error:
        raise ValueError(f"cannot make the plug-in {path!r}: {error}") from None


class MinDeviation(Section, frozen=True, kw_only=True):
    """A departure pages only if it reaches both sizes; `relative` is a share of the expected value."""

    absolute: _Size = 0.0
    relative: _Size = 0.0


class ValidRange(Section, frozen=True, kw_only=True):
    """The values that the metric can take. Others are refused, and the band stays inside."""

    min: float = float("-inf")
    max: float = float("inf")

    def __post_init__(self) -> None:
        if not self.min < self.max:
            raise ValueError("a range needs min below max")


class Limit(ValidRange, frozen=True, kw_only=True):
    """Fixed bounds. A value pages when it reaches one, and up to `ahead` before if its trend will."""

    ahead: Duration = Duration(6 * HOUR)
    size: str | None = None
    """The metric that gives the whole, under the same labels. It tells a full disk from one of no size."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ahead > 4 * WEEK:
            raise ValueError("a limit looks at most 4w ahead")

    def __bool__(self) -> bool:
        """`limit: {}` has no bounds, and so lifts the limit of an earlier rule."""
        return self.min > float("-inf") or self.max < float("inf")


class Policy(Section, frozen=True, kw_only=True):
    """How one series is judged. None stands for "not set"."""

    ignore: bool | None = None
    mute: bool | None = None
    sensitivity: Sensitivity | None = None
    direction: Literal["up", "down", "both"] | None = None
    min_deviation: MinDeviation | None = None
    valid_range: ValidRange | None = None
    limit: Limit | None = None
    seasons: tuple[Duration, ...] | None = None
    timezone: ZoneInfo | None = None
    type: Literal["counter", "gauge"] | None = None
    hold: Duration | None = msgspec.field(default=None, name="for")
    no_data: Duration | None = None
    severity: Severity | None = None
    runbook: str | None = None
    export: bool | None = None
    calendar: tuple[Window, ...] | None = None
    categories: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_CATEGORIES)] | None = None
    plugins: tuple[Plugin, ...] | None = None
    ephemeral_labels: tuple[str, ...] | None = None
    role: Role | None = None

    def __post_init__(self) -> None:
        if self.seasons and any(season <= 0 or season > WEEK for season in self.seasons):
            raise ValueError("a season is longer than 0 and at most 1w")
        if self.seasons and any(max(self.seasons) % season for season in self.seasons):
            raise ValueError("each season must divide the longest one")

    def is_categorical(self, labels: dict[str, str]) -> bool:
        """Whether a series with these labels is judged as part of a mix, and so not alone."""
        return any(field in labels for field in self.categories or ())


class Rule(Policy, frozen=True, kw_only=True):
    match: Matcher = Matcher("*")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit and self.limit.size and (not self.match.name or "*" in self.match.name):
            raise ValueError("a limit with `size` needs a `match` that names one metric")


class FiledRule(Rule, frozen=True, kw_only=True):
    """From one of the `rule_files`."""

    place: str


def policy_for(rules: Sequence[Rule], name: str, labels: dict[str, str]) -> Policy:
    """Of these rules alone. `Settings.policies` has the presets too."""
    return combined(rule for rule in rules if rule.match.matches(name, labels))


def combined(rules: Iterable[Policy]) -> Policy:
    """Apply the rules in order: later settings win, but calendars and ephemeral labels add up."""
    settings: dict = {}
    for rule in rules:
        given = {f: value for f in Policy.__struct_fields__ if (value := getattr(rule, f)) is not None}
        for field in given.keys() & {"calendar", "ephemeral_labels"}:
            given[field] = settings.get(field, ()) + given[field]
        settings |= given
    return Policy(**settings)


class Selection(Section, frozen=True, kw_only=True):
    """A group or fleet: what `match` selects, with one unit for each combination of the `by` labels."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    match: Matcher = Matcher("*")
    by: tuple[str, ...] = ()

    def labels_of(self, name: str, labels: Mapping[str, str]) -> dict[str, str] | None:
        """The labels of the unit that a series joins; None if it is not selected or lacks one of them.

        A derived signal joins only if `match` asks for one by name.
        """
        if signal_of(name)[1] and not any(":" in each.name for each in self.match.alternatives):
            return None
        if self.match.matches(name, labels) and all(label in labels for label in self.by):
            return {label: labels[label] for label in self.by}
        return None
