"""Rules: how series that match a selector are judged."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec

from monitor.config.calendar import Window
from monitor.config.plugins import Plugin
from monitor.config.types import Duration, Section
from monitor.core.clock import HOUR, WEEK
from monitor.core.events import Role, Severity
from monitor.core.matcher import Matcher

MAX_CATEGORIES = 8
Sensitivity = Annotated[float, msgspec.Meta(gt=0, le=1000)]
Detector = Literal["season", "features", "lof", "iforest"]
"""The parts of detection. Leaving one out shows what it is worth."""
_Size = Annotated[float, msgspec.Meta(ge=0)]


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
