"""The shaper: first what the formats leave to it, then each rule on what the rules before it have left."""

from collections import Counter

import msgspec

from monitor.config.settings import Settings
from monitor.config.shape import ShapeRule
from monitor.core.batch import Batch
from monitor.core.series import split_key
from monitor.shape.combine import Combine
from monitor.shape.deltas import Deltas
from monitor.shape.events import DropDetails, EventWindows
from monitor.shape.histograms import Histograms
from monitor.shape.rename import Rename
from monitor.shape.scopes import Scopes
from monitor.shape.step import Step

_VERSION = 2


class _Stored(msgspec.Struct):
    version: int
    steps: dict[str, bytes]


class Shaper:
    """Takes points in time order. What comes out does not depend on how they are cut into batches."""

    def __init__(self, settings: Settings) -> None:
        self.refused: Counter[str] = Counter()
        """Points that could not be used, by reason. The caller may clear it."""
        self._steps: dict[str, Step] = {}
        self.reconfigure(settings)

    def process(self, batch: Batch) -> Batch:
        for step in self._steps.values():
            batch = step.process(batch)
        return batch

    def touches(self, key: str) -> bool:
        """If not, the series' points pass through unchanged and change nothing, unless they have a detail."""
        name, labels = split_key(key)
        return any(rule.match.matches(name, labels) for rule in self._rules)

    def reconfigure(self, settings: Settings) -> None:
        """Adopt new rules. Those that have not changed keep their open windows."""
        states, self._rules = self._states(), settings.shaping
        room, refused = settings.limits.shaped_series, self.refused
        statistics = [each for format in settings.formats for each in format.statistics]
        self._steps = {
            f"events {every}": EventWindows(every, statistics, room, refused)
            for every in sorted({each.every for each in statistics})
        }
        self._steps["scopes"] = Scopes(room)
        self._steps["deltas"] = Deltas(room, refused)
        self._steps["histograms"] = Histograms(room, refused)
        self._steps["details"] = DropDetails()
        for rule in settings.shaping:
            identity = _identity(rule)
            while identity in self._steps:
                identity += "+"
            self._steps[identity] = Combine(rule, settings, self.refused) if rule.combines else Rename(rule)
        self._restore(states)

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(_Stored(_VERSION, self._states()))

    def load(self, state: bytes) -> None:
        """Restore what `dump` gave, for the rules that are unchanged. Raises ValueError if it is damaged."""
        stored = msgspec.msgpack.decode(state, type=_Stored)
        if stored.version > _VERSION:
            raise ValueError(f"the shaper's state has version {stored.version}, which is newer than ours")
        self._restore(stored.steps)

    def _states(self) -> dict[str, bytes]:
        return {identity: step.dump() for identity, step in self._steps.items()}

    def _restore(self, states: dict[str, bytes]) -> None:
        for identity, step in self._steps.items():
            if identity in states:
                step.load(states[identity])


def _identity(rule: ShapeRule) -> str:
    """The rule as written. Options that a later release adds do not change it."""
    return msgspec.json.encode(rule, enc_hook=str, order="sorted").decode()
