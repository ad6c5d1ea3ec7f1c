"""Category units. The series of one differ only in the fields that a rule names, which its key has as `*`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy, combined
from monitor.config.settings import Settings
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.engine.categories.loop import SHIFT, run
from monitor.engine.categories.mix import CELL, FIELD, FORGET, MIX, SOURCE
from monitor.engine.composite.members import Feed
from monitor.engine.composite.pool import CompositePool, Router
from monitor.engine.composite.unit import NAMED, WORDED, Unit, shares
from monitor.engine.runtime.policy import FOREVER

ANY = "*"
NOTABLE = 0.1
"""The share of the leading value's move that gets another one named."""


class CategoryUnit(Unit):
    layout, arrays = SOURCE, ("cells", "fields")
    size_limit, shortest_keep = "category_values", FORGET

    def __init__(self, pool: CompositePool, place: int) -> None:
        super().__init__(pool, place)
        self.cells, self.fields = np.zeros(0, CELL), np.zeros(0, FIELD)
        self.founder = ""
        """The first member, whose rule made the unit."""
        self.field_names: list[str] = []
        self.cell_names: list[str] = []

    def forget(self, slot: int, at: int, result: Result) -> None:
        self.cells["sources"][self.records[slot]["cells"][: len(self.fields)]] -= 1
        super().forget(slot, at, result)

    def evictable(self) -> NDArray[np.int64]:
        """Any: a flood of junk values must not keep a new one out."""
        used = np.flatnonzero(self.records["due"] < FOREVER)
        return used[np.argsort(self.records["intake"]["last_time"][used], kind="stable")]

    def begin(self, slot: int) -> None:
        labels = split_key(self.keys[slot])[1]
        if not self.founder:
            self.founder = self.keys[slot]
            self.field_names = sorted(set(self.policy(slot).categories or ()))
            self.fields = np.zeros(len(self.field_names) + (len(self.field_names) > 1), FIELD)
        values = {field: labels.get(field, "") for field in self.field_names}
        names = [series_key("", {field: value})[1:-1] or f'{field}=""' for field, value in values.items()]
        for field, name in enumerate([*names, ",".join(names)][: len(self.fields)]):
            cell = self.cell_names.index(name) if name in self.cell_names else self._add_cell(name, field)
            self.records[slot]["cells"][field] = cell
            self.cells["sources"][cell] += 1

    def _add_cell(self, name: str, field: int) -> int:
        """A cell outlives its members. When its field is full, the lightest of those makes room."""
        own = self.cells["field"] == field
        if np.count_nonzero(own) >= max(self.pool.settings.limits.category_values, len(self.slot_of)):
            spare = np.flatnonzero(own & (self.cells["sources"] == 0))
            number = int(spare[self.cells["mass"][spare].argmin()])
            self.cell_names[number] = name
        else:
            number = len(self.cell_names)
            self.cell_names.append(name)
            self.cells.resize(number + 1, refcheck=False)
        self.cells[number : number + 1].view(np.uint8)[:] = 0
        self.cells["field"][number] = field
        return number

    def run(self, heads: NDArray, feed: Feed, position: int) -> tuple[int, int]:
        return run(heads, self.records, self.cells, self.fields, feed, position)

    def explain_stranger(self, number: int) -> dict[str, Any]:
        cell, name = self.cells[number], self.cell_names[number]
        what = "value" if cell["field"] < len(self.field_names) else "combination"
        age, past = ("New", "not") if cell["familiar"] == 1 else ("Rare", "hardly")
        return {
            "summary": f"{age} {what}: {name} has {past} been seen lately in {self.key}.",
            "shape": f"rare_{what}",
            "detectors": {"rarity": round(float(cell["surprise"]), 3)},
            "contributors": {name: 1.0},
        }

    def explain_shift(self, field: int) -> dict[str, Any]:
        recent, usual = self.cells["recent"] / self.heads["recent_evidence"][0], self.cells["usual"]
        moves = (np.sqrt(recent) - np.sqrt(usual)) ** 2 * (self.cells["field"] == field)
        ranked = np.argsort(-moves, kind="stable")[:NAMED]
        named = ranked[moves[ranked] >= NOTABLE * moves.max()].tolist()
        findings = (
            f"{self.cell_names[cell]} is {recent[cell]:.1%}, usually {usual[cell]:.1%}"
            for cell in named[:WORDED]
        )
        return {
            "summary": f"Shift in the mix of {self.key}: {'; '.join(findings)}.",
            "shape": "mix",
            "detectors": {"cosine": float(f"{self.fields[field]['dissimilarity']:.4g}")},
            "contributors": shares({self.cell_names[cell]: float(moves[cell]) for cell in named}),
        }


class CategoryPool(CompositePool[CategoryUnit]):
    kind, layout, unit_class = "category", MIX, CategoryUnit

    def selections(self, settings: Settings) -> list[Router]:
        return [self._key_of] if any(rule.categories for rule in settings.rules) else []

    def policy(self, slot: int) -> Policy:
        """A unit follows the rules that match its key, and the one that named its fields."""
        key, founder = self.keys[slot], self.members[slot].founder
        rules = self.settings.rules
        return combined([r for r in rules if r.match.matches_key(founder if r.categories else key)])

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        unit, (stranger, field) = self.members[slot], self.records[slot][["stranger", "shifted"]].item()
        return unit.explain_shift(field) if stranger == SHIFT else unit.explain_stranger(stranger)

    def extra(self, slot: int) -> tuple[str, list[str], list[str]]:
        unit = self.members[slot]
        return unit.founder, unit.field_names, unit.cell_names

    def restore(self, slot: int, extra: Any) -> None:
        unit = self.members[slot]
        unit.founder, unit.field_names, unit.cell_names = extra

    def _key_of(self, name: str, labels: dict[str, str]) -> str | None:
        policy = self.settings.policies.of(name, labels)
        if policy.ignore or not policy.is_categorical(labels):
            return None
        return series_key(name, labels | dict.fromkeys(policy.categories or (), ANY))
