"""Which rules apply to a series: those of the presets, and over them the user's own."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import msgspec
import yaml

from monitor.config.formats import Statistic
from monitor.config.rules import Limit, MinDeviation, Policy, Rule, Selection, ValidRange, combined
from monitor.config.shape import ShapeRule
from monitor.config.signals import is_evidence, ruled_as
from monitor.config.types import Duration, Section, read_value
from monitor.core.clock import MINUTE
from monitor.core.conventions import (
    AVERAGE,
    ERROR_RATIO,
    FAILURE_RATIO,
    MEAN,
    SECONDS,
    SIGNALS,
    TAIL,
    Meaning,
    Side,
    by_name,
    conventional,
    may_be_health,
)
from monitor.core.events import Role
from monitor.core.matcher import AnyOf, Except, Matcher
from monitor.core.memo import Memo

_FILES = {file.stem: file for file in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
_MEMO_BYTES = 1 << 20
_ABOUT_PAGING = ("sensitivity", "direction", "min_deviation", "hold", "severity", "runbook")
_UNMUTED = Policy(mute=False)
_HEALTH: dict[Side | None, Policy] = {
    "low": Policy(direction="down"),
    "high": Policy(direction="up", mute=False),
}
"""By the bad side. Recovering never pages, and a preset that mutes an exporter's detail spares its faults."""
_HANDOVER = Duration(3 * MINUTE)
"""Pods that drain or warm up move their mean for about so long."""
_IDLE = 0.01
"""A counter of seconds rises by the share of the time that is spent. Less than this is no load."""
_UNFELT = 1e-4
"""Seconds. A request's time moves by less than this with the machine's own jitter."""
_SLOWER = MinDeviation(relative=0.25)
_TIME_WORDS = {unit: unit for unit in SECONDS} | {"ms": "milliseconds", "usec": "microseconds"}
_SHARE = ValidRange(min=0, max=1)
_BAD: dict[str | None, Side] = {"up": "high", "down": "low"}
_USUALLY_BAD: dict[str, Side] = {"health": "low", "errors": "high", "latency": "high", "traffic": "low"}


def chosen_presets(setting: bool | Sequence[str]) -> list[str]:
    if isinstance(setting, bool):
        return list(_FILES) if setting else []
    for name in setting:
        if name not in _FILES:
            raise ValueError(f"there is no preset {name!r}; there are {', '.join(_FILES)}")
    return [name for name in _FILES if name in setting]


class Preset(Section, frozen=True, kw_only=True):
    rules: tuple[Rule, ...] = ()
    shape: tuple[ShapeRule, ...] = ()


@cache
def read_preset(name: str) -> Preset:
    written = yaml.load(_FILES[name].read_bytes(), yaml.CSafeLoader)
    return msgspec.convert(written, Preset, dec_hook=read_value, strict=False)


def preset_shaping(
    presets: Sequence[str], shape: Sequence[ShapeRule], rules: Sequence[Rule], joint: Sequence[Selection]
) -> Iterator[ShapeRule]:
    """The presets' shaping rules. They spare the series that the user's own settings need apart."""
    for rule in (rule for preset in presets for rule in read_preset(preset).shape):
        dropped = set(rule.drop_labels or ())
        spared = [selection.match for selection in joint]
        spared += [own.match for own in rules if own.categories or own.match.labels & dropped]
        for own in shape:
            if dropped.intersection(own.by or own.keep_labels or ()):
                spared.append(Matcher(own.name or own.match.name or "*"))
        yield msgspec.structs.replace(rule, match=Except(rule.match, spared))


def built_in_rules(shape: Sequence[ShapeRule], statistics: Sequence[Statistic]) -> list[Rule]:
    """What follows from names and from shaping. A ratio has no points while it has few events."""

    def named(name: str | None) -> Matcher:
        return Matcher(f"{{__name__={json.dumps(name, ensure_ascii=False)}}}")

    rules = [
        Rule(match=AnyOf([f"*{signal}" for signal in SIGNALS]), no_data=Duration(0)),  # their sources say so
        Rule(match=AnyOf([f"*{ERROR_RATIO}", f"*{FAILURE_RATIO}"]), direction="up", valid_range=_SHARE),
        Rule(match=AnyOf([f"*{MEAN}", f"*{TAIL}"]), direction="up", min_deviation=_SLOWER),
        Rule(match=Matcher(f"*{AVERAGE}"), hold=_HANDOVER),
        Rule(match=Matcher("*_seconds_total"), min_deviation=MinDeviation(absolute=_IDLE)),
    ]
    for word, unit in _TIME_WORDS.items():
        times = AnyOf([f"*_{word}{ending}" for ending in (MEAN, TAIL, '{quantile!=""}')])
        least = MinDeviation(absolute=_UNFELT / SECONDS[unit], relative=_SLOWER.relative)
        rules.append(Rule(match=times, min_deviation=least))
    rules += [Rule(match=named(each.name), type="gauge") for each in statistics]
    counts = [each.name for each in statistics if each.is_count and by_name(each.name).role == "other"]
    rules += [Rule(match=named(name), role="traffic") for name in counts]
    shares = [each.name for each in statistics if each.is_ratio]
    failures = [name for name in shares if by_name(name).role == "errors" and by_name(name).bad == "high"]
    rules += [Rule(match=named(name), direction="up") for name in failures]
    shares += [rule.name or "" for rule in shape if rule.ratio and rule.ratio.is_share]
    return rules + [Rule(match=named(name), valid_range=_SHARE, no_data=Duration(0)) for name in shares]


class Policies:
    """A look-up tries only the matchers that fit the name. Series that match alike share one policy."""

    def __init__(
        self, presets: Sequence[str], rules: Sequence[Rule], shaped: Sequence[Rule], signals: bool
    ) -> None:
        self._signals, self._shaped = signals, len(shaped)
        self._rules: list[Policy] = []
        self._presets: list[str | None] = []
        """For each of the rules, its preset."""
        self._by_start: dict[str, list[tuple[int, Matcher, str | None]]] = {}
        """Matchers and their rules' numbers, by what their name has before any wildcard.

        With each is a label that it needs, if any, which rules out most series at once.
        """
        for rule in shaped:
            self._add(rule, rule.match.alternatives)
        for preset in presets:
            for rule in read_preset(preset).rules:
                self._add(rule, rule.match.alternatives, preset)
        self._by_health = {bad: len(self._rules) + place for place, bad in enumerate(_HEALTH)}
        for policy in _HEALTH.values():
            self._add(policy, [])
        for rule in rules:  # whoever says how a metric should page, by its full name, wants it to page
            if any(getattr(rule, setting) is not None for setting in _ABOUT_PAGING):
                self._add(_UNMUTED, [m for m in rule.match.alternatives if m.name and "*" not in m.name])
        for rule in rules:
            self._add(rule, rule.match.alternatives)
        self._add(Policy(limit=Limit()), [Matcher(f"*{AVERAGE}")])  # each pod reaches a limit by itself
        self.sized = {
            rule.limit.size: rule.match.name
            for rule in self._rules
            if isinstance(rule, Rule) and rule.limit and rule.limit.size
        }
        """For each metric that a limit has as its `size`, the metric that has the limit."""
        self._for_any_name = self._by_start.pop("", [])
        self._lengths = sorted(set(map(len, self._by_start)))
        self._candidates = Memo(self._fitting, _MEMO_BYTES)
        self._combined = Memo(self._combine, _MEMO_BYTES)

    def of(self, name: str, labels: Mapping[str, str]) -> Policy:
        return self._combined[self._matching(name, labels)]

    def role(self, name: str, labels: Mapping[str, str], declared: str = "") -> Role:
        """The same as its meaning's, but quicker."""
        return self.of(name, labels).role or conventional(name, labels, declared).role

    def meaning(self, name: str, labels: Mapping[str, str], declared: str = "") -> Meaning:
        """By the conventions, unless a preset or a rule gives a role. `declared` is the source's unit."""
        meaning, numbers = conventional(name, labels, declared), self._matching(name, labels)
        policy = self._combined[numbers]
        source = policy if ruled_as(name) == name else self.of(ruled_as(name), labels)
        if self._signals and is_evidence(name, labels, source):
            meaning = meaning._replace(evidence=True)
        if policy.valid_range == _SHARE:
            meaning = meaning._replace(unit="ratio")
        if policy.role is None:
            return meaning
        deciding = max(number for number in numbers if self._rules[number].role)
        preset = self._presets[deciding]
        why = f"the preset {preset} says so" if preset else "a rule says so"
        why = "it counts events" if deciding < self._shaped else why
        bad = _BAD.get(policy.direction) or (meaning.bad if meaning.role == policy.role else None)
        bad = bad or _USUALLY_BAD.get(policy.role)
        down = policy.role == "health" and bad == "low" and (meaning.down or not preset)
        return Meaning(policy.role, why, bad, down, meaning.unit, meaning.evidence)

    def presets_of(self, name: str, labels: Mapping[str, str]) -> list[str]:
        """The presets that have a rule for the series."""
        presets = (self._presets[number] for number in self._matching(name, labels))
        return list(dict.fromkeys(filter(None, presets)))

    def _add(self, rule: Policy, matchers: Sequence[Matcher], preset: str | None = None) -> None:
        for matcher in matchers:
            entry = len(self._rules), matcher, min(matcher.needed_labels, default=None)
            self._by_start.setdefault(matcher.name.partition("*")[0], []).append(entry)
        self._rules.append(rule)
        self._presets.append(preset)

    def _fitting(self, name: str) -> list[tuple[int, Matcher, str | None]]:
        starts = self._by_start.keys() & {name[:length] for length in self._lengths}
        entries = [entry for start in starts for entry in self._by_start[start]] + self._for_any_name
        return [entry for entry in entries if entry[1].allows_name(name)]

    def _matching(self, name: str, labels: Mapping[str, str]) -> tuple[int, ...]:
        numbers = {
            number
            for number, matcher, needed in self._candidates[name]
            if (needed is None or needed in labels) and matcher.matches(name, labels)
        }
        if may_be_health(name) and (meaning := conventional(name, labels)).role == "health":
            numbers.add(self._by_health[meaning.bad])
        if name.endswith(AVERAGE):  # a roll-up has the rules of its source
            numbers.update(self._matching(name.removesuffix(AVERAGE), labels))
        return tuple(sorted(numbers))

    def _combine(self, numbers: tuple[int, ...]) -> Policy:
        rules = [self._rules[number] for number in numbers]
        if not any(rule.mute for rule in rules):
            rules = [rule for rule in rules if rule is not _UNMUTED]
        return combined(rules)
