"""Category units. The series of one differ only in the fields that a rule names, which its key has as `*`."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.engine.categories.loop import SHIFT, run
from monitor.engine.categories.rarity import FORGET
from monitor.engine.categories.state import CELL, FIELD, MIX, SOURCE
from monitor.engine.composite.pool import CompositePool
from monitor.engine.composite.unit import HEAD, NAMED, WORDED, Delivery, Unit, shares
from monitor.engine.runtime.saving import Layout
from monitor.engine.runtime.schedule import FOREVER

ANY = "*"
NOTABLE = 0.1
"""The share of the leading value's move that gets another one named."""
_FREE = -1


class CategoryUnit(Unit):
    layout, arrays = SOURCE, {"heads": MIX, "cells": Layout(CELL), "fields": Layout(FIELD)}
    size_limit = "category_values"
    shortest_keep = FORGET

    def __init__(self, key: str, settings: Settings, census: Counter[str]) -> None:
        super().__init__(key, settings, census)
        self.cells, self.fields = np.zeros(0, CELL), np.zeros(0, FIELD)
        self._founder = ""
        """The first member, whose rule made the unit."""
        self._field_names: list[str] = []
        self._cell_names: list[str] = []
        self._cell_of: dict[str, int] = {}

    def forget(self, slot: int, at: int, result: Result) -> None:
        self.cells["sources"][self.records[slot]["cells"][: len(self.fields)]] -= 1
        super().forget(slot, at, result)

    def policy(self, slot: int) -> Policy:
        """The unit follows the rules that match its key, and the one that named its fields."""
        if slot != HEAD:
            return super().policy(slot)
        return self._policy_where(
            lambda rule: rule.match.matches_key(self._founder if rule.categories else self.key)
        )

    def evictable(self) -> NDArray[np.int64]:
        """Any: a flood of junk values must not keep a new one out."""
        used = np.flatnonzero(self.records["due"] < FOREVER)
        return used[np.argsort(self.records["intake"]["last_time"][used], kind="stable")]

    def _joined(self, slot: int) -> None:
        labels = split_key(self.keys[slot])[1]
        if not self._founder:
            self._founder = self.keys[slot]
            self._field_names = sorted(set(self.policy(slot).categories or ()))
            self.fields = np.zeros(len(self._field_names) + (len(self._field_names) > 1), FIELD)
        values = {field: labels.get(field, "") for field in self._field_names}
        names = [series_key("", {field: value})[1:-1] or f'{field}=""' for field, value in values.items()]
        for field, name in enumerate([*names, ",".join(names)][: len(self.fields)]):
            if name not in self._cell_of:
                self._add_cell(name, field)
            self.records[slot]["cells"][field] = self._cell_of[name]
            self.cells["sources"][self._cell_of[name]] += 1

    def _add_cell(self, name: str, field: int) -> None:
        """A cell outlives its members. When its field is full, the lightest of those makes room."""
        own = self.cells["field"] == field
        if np.count_nonzero(own) >= max(self.settings.limits.category_values, len(self.slot_of)):
            spare = np.flatnonzero(own & (self.cells["sources"] == 0))
            number = int(spare[self.cells["mass"][spare].argmin()])
            del self._cell_of[self._cell_names[number]]
            self._cell_names[number] = name
        else:
            number = len(self._cell_names)
            self._cell_names.append(name)
            if number == len(self.cells):
                self.cells.resize(number + 1 + number // 16, refcheck=False)
                self.cells["field"][number:] = _FREE
        self.cells[number : number + 1].view(np.uint8)[:] = 0
        self.cells["field"][number], self._cell_of[name] = field, number

    def _run(self, delivery: Delivery, points: NDArray, position: int) -> tuple[int, int]:
        model = self.heads, self.records, self.cells, self.fields
        return run(*model, delivery.slots, points, position, delivery.clock, delivery.rows)

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        head = self.heads[0]
        if head["stranger"] == SHIFT:
            return self._explain_shift(int(head["shifted"]))
        cell, name = self.cells[head["stranger"]], self._cell_names[head["stranger"]]
        what = "value" if cell["field"] < len(self._field_names) else "combination"
        age, past = ("New", "not") if cell["familiar"] == 1 else ("Rare", "hardly")
        return {
            "summary": f"{age} {what}: {name} has {past} been seen lately in {self.key}.",
            "shape": f"rare_{what}",
            "detectors": {"rarity": round(float(cell["surprise"]), 3)},
            "contributors": {name: 1.0},
        }

    def _explain_shift(self, field: int) -> dict[str, Any]:
        recent, usual = self.cells["recent"] / self.heads["recent_evidence"][0], self.cells["usual"]
        moves = (np.sqrt(recent) - np.sqrt(usual)) ** 2 * (self.cells["field"] == field)
        ranked = np.argsort(-moves, kind="stable")[:NAMED]
        named = ranked[moves[ranked] >= NOTABLE * moves.max()].tolist()
        findings = (
            f"{self._cell_names[cell]} is {recent[cell]:.1%}, usually {usual[cell]:.1%}"
            for cell in named[:WORDED]
        )
        return {
            "summary": f"Shift in the mix of {self.key}: {'; '.join(findings)}.",
            "shape": "mix",
            "detectors": {"cosine": float(f"{self.fields[field]['dissimilarity']:.4g}")},
            "contributors": shares({self._cell_names[cell]: float(moves[cell]) for cell in named}),
        }

    def _extra(self) -> tuple[str, list[str], list[str]]:
        return self._founder, self._field_names, self._cell_names

    def _restore(self, extra: Any) -> None:
        self._founder, self._field_names, self._cell_names = extra
        self._cell_of = {name: number for number, name in enumerate(self._cell_names)}


class CategoryPool(CompositePool[CategoryUnit]):
    kind = "category"

    def _selections(self) -> int:
        return int(any(rule.categories for rule in self._settings.rules))

    def _keys_fed_by(self, name: str, labels: dict[str, str]) -> list[str | None]:
        policy = self._settings.policies.of(name, labels)
        if policy.ignore or not policy.is_categorical(labels):
            return [None]
        return [series_key(name, labels | dict.fromkeys(policy.categories or (), ANY))]

    def _new_unit(self, key: str) -> CategoryUnit:
        return CategoryUnit(key, self._settings, self._census)
