"""The shaper: first what the formats leave to it, then each rule on what the rules before it have left."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec

from monitor.config.settings import Settings
from monitor.config.shape import ShapeRule
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.series import split_key
from monitor.shape.combine import Combine
from monitor.shape.deltas import Deltas
from monitor.shape.events import DropDetails, EventWindows
from monitor.shape.histograms import Histograms
from monitor.shape.rename import Rename
from monitor.shape.scopes import Scopes
from monitor.shape.signals import Signals
from monitor.shape.step import Mine, Step

STAGES = FORMATS, RULES = range(2)
"""Replicas share out the points anew for each: by resource or event total, then by what the rules make."""
_VERSION = 2


class _Stored(msgspec.Struct):
    version: int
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
        self._steps: dict[str, Step] = {}
        self._units: dict[str, str] = {}
        """Kept, since a window's points come after those that it was made from."""
        self.reconfigure(settings)

    def process(self, batch: Batch, stage: int | None = None) -> Batch:
        steps = list(self._steps.values())
        self._units = {**self._units, **batch.units} if batch.units else self._units
        self.newest = int(batch.time.max(initial=max(self.newest, batch.clock)))
        first_rule = len(steps) - len(self._rules)
        for step in steps[first_rule if stage == RULES else 0 : first_rule if stage == FORMATS else None]:
            batch = step.process(batch)
        return replace(batch, units=self._units) if self._units and len(batch) else batch

    def outcomes(self, key: str, first_rule: int = 0) -> set[str]:
        """The series that a series' points end up in. Empty if no rule takes them, so that they pass by."""
        series, taken = {key: split_key(key)}, False
        for rule in self._rules[first_rule:]:
            if isinstance(rule, Signals):
                for made in set(filter(None, (rule.outcome(*parts) for parts in series.values()))):
                    series[made], taken = split_key(made), True
                continue
            sources = {key: parts for key, parts in series.items() if rule.sides(*parts)}
            if sources and not rule.keeps_source:
                series = {key: parts for key, parts in series.items() if key not in sources}
            for made in (rule.output(*parts) for parts in sources.values()):
                series[made], taken = split_key(made), True
        return set(series if taken else ())

    def reconfigure(self, settings: Settings) -> None:
        """Adopt new rules. Unchanged ones keep their open windows, and the others begin with the next."""
        states, shaping = self._states(), settings.shaping
        self._rules: list[ShapeRule | Signals] = [*shaping]
        if settings.signals:  # after the user's rules, and before the presets' average pods away
            self._rules.insert(len(settings.shape), Signals(settings))
        room, refused = settings.limits.shaped_series, self.refused
        statistics = [each for format in settings.formats for each in format.statistics]
        self._windows = {str(each.id): each.every for each in statistics}
        self._steps = {
            f"events {every}": EventWindows(every, statistics, room, refused, self._begins)
            for every in sorted({each.every for each in statistics})
        }
        self._steps["scopes"] = Scopes(room)
        self._steps["deltas"] = Deltas(room, refused)
        self._steps["histograms"] = Histograms(room, refused)
        self._steps["details"] = DropDetails()
        for rule in self._rules:
            if isinstance(rule, Signals):
                self._steps["signals"] = rule
                continue
            identity = _identity(rule)
            while identity in self._steps:
                identity += "+"
            self._windows[identity] = rule.every
            begins = partial(self._begins.__getitem__, identity)
            self._steps[identity] = (
                Combine(rule, settings, refused, begins) if rule.combines else Rename(rule)
            )
        self._restore(states, _everything)
        self._begin(self._begins.copy())

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(
            _Stored(_VERSION, self._states(), self._units, self.newest, self._begins)
        )

    def load(self, state: bytes, mine: Mine | None = None) -> None:
        """Add what `dump` gave, for the rules that are unchanged. Raises ValueError if it is damaged."""
        stored = msgspec.msgpack.decode(state, type=_Stored)
        if stored.version > _VERSION:
            raise ValueError(f"the shaper's state has version {stored.version}, which is newer than ours")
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

    def _begin(self, known: dict[str, int]) -> None:
        self._begins.clear()
        for name, every in self._windows.items():
            next_window = (self.newest // every + 1) * every if self.newest > NEVER else NEVER
            self._begins[name] = known.get(name, next_window)

    def _states(self) -> dict[str, bytes]:
        return {identity: step.dump() for identity, step in self._steps.items()}

    def _restore(self, states: dict[str, bytes], mine: Mine) -> None:
        for rule, (identity, step) in enumerate(self._steps.items(), len(self._rules) - len(self._steps)):
            if identity in states:
                direct = rule < 0 or mine is _everything
                step.load(states[identity], mine if direct else partial(self._feeds, mine, rule + 1))

    def _feeds(self, mine: Mine, first_rule: int, key: str | int) -> bool:
        return any(map(mine, self.outcomes(str(key), first_rule) or [key]))


def _everything(_: str | int) -> bool:
    return True


def _identity(rule: ShapeRule) -> str:
    """The rule as written. Options that a later release adds do not change it."""
    return msgspec.json.encode(rule, enc_hook=str, order="sorted").decode()
