"""Rules that reshape series before they are judged."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import msgspec

from monitor.config.formats import FieldMapping, Format, label_paths
from monitor.config.types import Duration, Section, one_line
from monitor.core.clock import DAY, MINUTE, SECOND, format_duration
from monitor.core.matcher import Matcher
from monitor.core.series import series_key

Aggregate = Literal["sum", "avg", "min", "max", "count"]
LEAST_EVENTS = 20.0
"""By default, a point of a ratio rests on at least so many."""


class Ratio(Section, frozen=True, kw_only=True, omit_defaults=True):
    numerator: Matcher
    denominator: Matcher
    min_traffic: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """The least denominator that gives a point; for a counter, its increase over a window."""

    @property
    def is_share(self) -> bool:
        """Whether whatever feeds the numerator feeds the denominator too."""
        wholes = [set(whole.tests) for whole in self.denominator.alternatives]
        return all(any(whole <= set(part.tests) for whole in wholes) for part in self.numerator.alternatives)


class ShapeRule(Section, frozen=True, kw_only=True, omit_defaults=True):
    """Renames labels, then combines the series that have the same labels left."""

    match: Matcher = Matcher("*")
    rename_labels: dict[str, str] = msgspec.field(default_factory=dict)
    keep_labels: tuple[str, ...] | None = None
    by: tuple[str, ...] | None = None
    """PromQL's word for `keep_labels`."""
    drop_labels: tuple[str, ...] | None = None
    aggregate: Aggregate | None = None
    """By default counters are summed and gauges averaged."""
    ratio: Ratio | None = None
    name: str | None = None
    every: Duration = Duration(MINUTE)
    keep_source: bool | None = None
    """Whether the matched series are judged too. By default only those of a ratio are."""

    def __post_init__(self) -> None:
        choices = sum(labels is not None for labels in (self.keep_labels, self.by, self.drop_labels))
        if choices > 1:
            raise ValueError("give only one of keep_labels, by and drop_labels")
        if not self.combines and (self.name or self.keep_source or not self.rename_labels):
            raise ValueError(
                "a rule needs keep_labels, by, drop_labels, aggregate or ratio, unless it only renames labels"
            )
        if self.ratio and (self.aggregate or not self.name or not choices):
            raise ValueError("a ratio needs `name`, and `by` or `drop_labels`; it takes no `aggregate`")
        if self.keep_source and not self.name:
            raise ValueError("keep_source needs `name`, to tell the new series from their sources")
        if not all(self.rename_labels.values()):
            raise ValueError("rename_labels needs a new name for each label; to remove one use drop_labels")
        if not SECOND <= self.every <= DAY:
            raise ValueError("`every` is between 1s and 1d")

    @property
    def combines(self) -> bool:
        ways = (self.keep_labels, self.by, self.drop_labels, self.aggregate, self.ratio)
        return any(way is not None for way in ways)

    @property
    def keeps_source(self) -> bool:
        return self.ratio is not None if self.keep_source is None else self.keep_source

    def output(self, name: str, labels: Mapping[str, str]) -> str:
        """The series that the rule makes of one that matches."""
        labels = self.renamed(labels)
        if self.drop_labels is not None:
            labels = {label: value for label, value in labels.items() if label not in self.drop_labels}
        elif self.combines:
            labels = {label: labels[label] for label in self.keep_labels or self.by or () if label in labels}
        return series_key(self.name or name, labels)

    def sides(self, name: str, labels: Mapping[str, str]) -> int:
        """0 if a series does not match. Otherwise 1, or for a ratio a bit for each side that it feeds."""
        if not self.match.matches(name, labels):
            return 0
        if self.ratio is None:
            return 1
        return self.ratio.numerator.matches(name, labels) + 2 * self.ratio.denominator.matches(name, labels)

    def renamed(self, labels: Mapping[str, str]) -> dict[str, str]:
        """A label whose new name is taken keeps its old one, so that two series never become one."""
        result = dict(labels)
        for old, new in self.rename_labels.items():
            if old in result and new not in result:
                result[new] = result.pop(old)
        return result


def check_not_events(rules: Sequence[ShapeRule], formats: Sequence[Format]) -> None:
    """A sum or count that keeps every label of a mapping combines nothing: it is meant to total events."""
    for rule in rules:
        named = {*(rule.by or rule.keep_labels or ()), *rule.rename_labels}
        if rule.aggregate not in ("sum", "count") or rule.drop_labels:
            continue
        for mapping in (format.mapping for format in formats if format.mapping):
            labels = dict.fromkeys(label_paths(mapping.labels), "x")
            if mapping.name or named != labels.keys() or (len(formats) > 1 and not rule.match.name):
                continue
            fields = [path.replace(".", "_") for path in mapping.fields] + [""] * bool(mapping.values)
            names = ["_".join(filter(None, (mapping.prefix, field))) for field in fields]
            taken = [name for name in names if rule.match.matches(name, labels)]
            if taken and not (rule.name and len(taken) > 1):  # under one name, several metrics do add up
                raise ValueError(_events_advice(rule, mapping))


def _events_advice(rule: ShapeRule, mapping: FieldMapping) -> str:
    events = {
        "name": mapping.prefix or "events",
        "points": mapping.points,
        "timestamp": mapping.timestamp,
        "by": mapping.labels,
        "sum": [*mapping.values[:1], *mapping.fields],
        "every": format_duration(rule.every),
    }
    return (
        f"`aggregate: {rule.aggregate}` combines series, and would not add up the messages of one. "
        "To total events, remove that rule and replace the `mapping` with "
        f"events: {one_line({key: value for key, value in events.items() if value})}"
    )
