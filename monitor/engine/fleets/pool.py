"""Fleets as units. Each peer has rows and incidents of its own, under the name `metric:fleet`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy, Selection, combined
from monitor.config.settings import Settings
from monitor.core.counters import is_counter
from monitor.core.events import Resolution
from monitor.core.scores import Description, Result
from monitor.core.series import series_key, split_key
from monitor.core.text import figures
from monitor.engine.composite.members import Feed
from monitor.engine.composite.pool import CompositePool, Router
from monitor.engine.composite.unit import Unit
from monitor.engine.fleets.loop import FLEET, PEER, run


class FleetUnit(Unit):
    layout, size_limit = PEER, "series"

    @cached_property
    def _shown(self) -> dict[int, str]:
        return {}

    def shown_key(self, slot: int) -> str:
        if slot not in self._shown:
            self._shown[slot] = series_key(split_key(self.key)[0], split_key(self.keys[slot])[1])
        return self._shown[slot]

    def begin(self, slot: int) -> None:
        self._shown.pop(slot, None)

    def fall_silent(self, slot: int, at: int, result: Result) -> None:
        self.retire(slot, at, "data_stopped", result)
        super().fall_silent(slot, at, result)

    def policy(self, slot: int) -> Policy:
        """A peer follows its own series' rules, and those that match its name in the fleet."""
        names = self.keys[slot], self.shown_key(slot)
        return combined([rule for rule in self.settings.rules if any(map(rule.match.matches_key, names))])

    def run(self, heads: NDArray, feed: Feed, position: int) -> tuple[int, int]:
        return run(heads, self.records, feed, position)

    def name_rows(self, shown: dict[str, int], series: NDArray[np.int32]) -> None:
        used, places = np.flatnonzero(np.bincount(series)), np.zeros(len(self.keys), np.int32)
        places[used] = [shown.setdefault(self.shown_key(slot), len(shown)) for slot in used.tolist()]
        series[:] = places[series]

    def describe(self, key: str) -> Description | None:
        peer = next((slot for slot in self.slot_of.values() if self.shown_key(slot) == key), None)
        if peer is None:
            return None
        return replace(self.description(peer), channels=self.pool.description(self.place).channels)

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        peer, others = self.records[slot], int(self.heads["compared"][0]) - 1
        departure = float(np.median(peer["departures"]))
        value, lower, upper = figures(float(row["value"]), float(row["lower"]), float(row["upper"]))
        unit, side = "/s" if is_counter(peer["intake"]) else "", "above" if departure > 0 else "below"
        return {
            "summary": f"Outlier: {self.shown_key(slot)} has stayed {side} its {others} peers. "
            f"It is {value}{unit}; going by them, expected {lower} to {upper}{unit}.",
            "shape": "outlier",
            "detectors": {"sequential": round(abs(departure), 3)},
        }


class FleetPool(CompositePool[FleetUnit]):
    kind, layout, unit_class = "fleet", FLEET, FleetUnit

    def selections(self, settings: Settings) -> list[Router]:
        return [partial(_key_in, fleet) for fleet in settings.fleets]

    def policy(self, slot: int) -> Policy:
        return Policy()

    def tables(self) -> list[FleetUnit]:
        return list(self.members.values())

    def awake_keys(self) -> Iterable[str]:
        for unit in self.tables():
            yield from map(unit.shown_key, np.flatnonzero(unit.records["live"]).tolist())

    def retire(self, slot: int, at: int, how: Resolution | None, result: Result) -> None:
        for peer in self.members[slot].slot_of.values():
            self.members[slot].retire(peer, at, how, result)


def _key_in(fleet: Selection, name: str, labels: dict[str, str]) -> str | None:
    """Only series of one metric are peers, so a fleet that selects several metrics is several units."""
    shared = fleet.labels_of(name, labels)
    return None if shared is None else series_key(f"{name}:{fleet.name}", shared)
