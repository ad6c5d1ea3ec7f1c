"""The shaper: first what the formats leave to it, then each rule on what the rules before it have left."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import msgspec

from monitor.config.settings import Settings
from monitor.config.shape import ShapeRule
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.series import split_key
from monitor.shape.combine import Combine, Rename
from monitor.shape.events import EventWindows
from monitor.shape.otel import OpenTelemetry
from monitor.shape.signals import Signals
from monitor.shape.step import Mine

STAGES = FORMATS, RULES = range(2)
"""Replicas share out the points anew for each: by resource or event total, then by what the rules make."""
_OTEL = "opentelemetry"
_PARTS = {_OTEL: [_OTEL, "scopes", "deltas", "histograms"]}
"""Formats 1 and 3 hold this step's state in parts."""


class _Stored(msgspec.Struct):
    steps: dict[str, bytes]
    units: dict[str, str] = {}
    newest: int = NEVER
    begins: dict[str, int] | None = None


class Shaper:
    """Takes points in time order. What comes out does not depend on how they are cut into batches."""

    def __init__(self, settings: Settings) -> None:
        self.refused: Counter[str] = Counter()
        """Points that could not be used, by reason. The caller may clear it."""
        self.newest = NEVER
        """The latest time of the points that were read under the present rules. The caller may raise it."""
        self._begins: dict[str, int] = {}
        """Where each rule and statistic has its first whole window. It takes no points before that."""
        self._formats: dict[str, EventWindows | OpenTelemetry] = {}
        self._rules: dict[str, Rename | Combine | Signals] = {}
        self._units: dict[str, str] = {}
        """Kept, since a window's points come after those that it was made from."""
        self.reconfigure(settings)

    def process(self, batch: Batch, stage: int | None = None) -> Batch:
        self._units = {**self._units, **batch.units} if batch.units else self._units
        self.newest = int(batch.time.max(initial=max(self.newest, batch.clock)))
        steps = self._formats | self._rules if stage is None else (self._formats, self._rules)[stage]
        for step in steps.values():
            batch = step.process(batch)
        return replace(batch, units=self._units) if self._units and len(batch) else batch

    def outcomes(self, key: str, first_rule: int = 0) -> set[str]:
        """The series that a series' points end up in. Empty if no rule takes them, so that they pass by."""
        series, taken = {key: split_key(key)}, False
        for rule in islice(self._rules.values(), first_rule, None):
            if made := {source: to for source, parts in series.items() if (to := rule.outcome(*parts))}:
                series = {key: parts for key, parts in series.items() if rule.keeps_source or key not in made}
                series, taken = series | {to: split_key(to) for to in made.values()}, True
        return set(series if taken else ())

    def reconfigure(self, settings: Settings) -> None:
        """Adopt new rules. Unchanged ones keep their open windows, and the others begin with the next."""
        states, statistics = self._states(), settings.statistics
        room, refused = settings.limits.shaped_series, self.refused
        self._windows = {str(each.id): each.every for each in statistics}
        self._formats = {
            f"events {every}": EventWindows(every, statistics, room, refused, self._begins)
            for every in sorted({each.every for each in statistics})
        }
        self._formats[_OTEL] = OpenTelemetry(room, refused)
        self._rules = {}
        self._add_rules(settings.shape, settings)
        if settings.signals:  # before the presets' rules average pods away
            self._rules["signals"] = Signals(settings)
        self._add_rules(settings.shaping[len(settings.shape) :], settings)
        self._restore(states, _everything)
        self._begin(self._begins.copy())

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(_Stored(self._states(), self._units, self.newest, self._begins))

    def load(self, state: bytes, mine: Mine | None = None) -> None:
        """Add what `dump` gave, for the rules that are unchanged. Raises ValueError if it is damaged."""
        stored = msgspec.msgpack.decode(state, type=_Stored)
        self._units = stored.units | self._units
        self._restore(stored.steps, mine or _everything)
        self.newest = max(self.newest, stored.newest)
        self._begin(dict.fromkeys(self._windows, NEVER) if stored.begins is None else stored.begins)

    def restore(self, state: bytes | None, warn: Callable[[str], object], mine: Mine | None = None) -> None:
        """`load`, for state that would fail again at every start."""
        try:
            if state:
                self.load(state, mine)
        except Exception as error:
            warn(f"the saved state of the shaping rules cannot be read, so they start afresh: {error}")

    def _add_rules(self, rules: Sequence[ShapeRule], settings: Settings) -> None:
        """Each is known by how it is written. Options that a later release adds do not change that."""
        for rule in rules:
            name = msgspec.json.encode(rule, enc_hook=str, order="sorted").decode()
            while name in self._rules:
                name += "+"
            self._windows[name], begins = rule.every, partial(self._begins.__getitem__, name)
            step = Combine(rule, settings, self.refused, begins) if rule.combines else Rename(rule)
            self._rules[name] = step

    def _begin(self, known: dict[str, int]) -> None:
        self._begins.clear()
        for name, every in self._windows.items():
            next_window = (self.newest // every + 1) * every if self.newest > NEVER else NEVER
            self._begins[name] = known.get(name, next_window)

    def _states(self) -> dict[str, bytes]:
        steps = self._formats | self._rules
        return {name: step.dump() for name, step in steps.items() if not isinstance(step, Rename)}

    def _restore(self, states: dict[str, bytes], mine: Mine) -> None:
        for rule, (name, step) in enumerate((self._formats | self._rules).items(), -len(self._formats)):
            direct = rule < 0 or mine is _everything
            for part in _PARTS.get(name, [name]):
                if part in states and not isinstance(step, Rename):
                    step.load(states[part], mine if direct else partial(self._feeds, mine, rule + 1))

    def _feeds(self, mine: Mine, first_rule: int, key: str | int) -> bool:
        return any(map(mine, self.outcomes(str(key), first_rule) or [key]))


def _everything(_: str | int) -> bool:
    return True
