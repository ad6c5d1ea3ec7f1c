"""Watching series come and go, to learn which of their labels are short-lived."""

import sys
from collections.abc import Sequence
from itertools import compress

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.signals import SERVICE_LABELS, kin
from monitor.core.churn import HANDOVER, short_lived
from monitor.core.clock import NEVER
from monitor.core.outcomes import status_labels
from monitor.core.series import split_key
from monitor.shape.step import LONGEST_IDLE, Mine, with_room

_LIFE = np.dtype([("first", "<i8"), ("last", "<i8"), ("points", "<i8"), ("stopped", "?")])
_STEPS = 10
"""A series has stopped once it has kept and then missed so many. A sparse one never has."""
_MEANINGFUL = SERVICE_LABELS | {"le", "quantile"}


class _Stored(msgspec.Struct):
    keys: list[str]
    lives: bytes
    passing: dict[str, list[str]]


class Members:
    def __init__(self, room: int) -> None:
        self._room = room
        self._slots: dict[str, int] = {}
        self._kin: list[str] = []
        self._lives = np.zeros(0, _LIFE)
        self.passing: dict[str, list[str]] = {}
        """By `kin`, the labels that have proved short-lived."""

    def see(self, keys: Sequence[str], index: NDArray, now: NDArray[np.int64]) -> None:
        """Points in time order. Keys may repeat."""
        points = np.bincount(index, minlength=len(keys))
        used, find = np.flatnonzero(points), self._slots.get
        slots = np.full(len(keys), -1)
        slots[used] = [find(keys[each], -1) for each in used.tolist()]
        if (slots[used] < 0).any():
            for row in np.sort(np.unique(index, return_index=True)[1][slots[used] < 0]).tolist():
                if (key := keys[index[row]]) not in self._slots and len(self._slots) < self._room:
                    self._add(key, (now[row], NEVER, 0, False))
                slots[index[row]] = find(key, -1)
        last = np.empty(len(keys), np.int64)
        last[index] = now
        used = used[slots[used] >= 0]
        lives, slots = self._lives, slots[used]
        np.maximum.at(lives["last"], slots, last[used])
        np.add.at(lives["points"], slots, points[used])
        lives["stopped"][slots] = False

    def first_seen(self, key: str) -> int:
        """0 if it is not watched."""
        return int(self._lives["first"][self._slots[key]]) if key in self._slots else 0

    def sweep(self, now: int) -> set[str]:
        """Note which series have stopped. Gives the `kin` in which a label has just proved short-lived."""
        lives = self._lives[: len(self._slots)]
        silence, step = (
            now - lives["last"],
            (lives["last"] - lives["first"]) // np.maximum(lives["points"] - 1, 1),
        )
        ended = (
            ~lives["stopped"] & (lives["points"] >= _STEPS) & (silence > np.maximum(HANDOVER, _STEPS * step))
        )
        lives["stopped"] |= ended
        changed = self._learn({self._kin[slot] for slot in np.flatnonzero(ended).tolist()})
        if not (kept := silence <= LONGEST_IDLE).all():
            self._slots = {key: slot for slot, key in enumerate(compress(self._slots, kept.tolist()))}
            self._kin, self._lives = list(compress(self._kin, kept.tolist())), lives[kept]
            self.passing = {each: self.passing[each] for each in self.passing.keys() & set(self._kin)}
        return changed

    def dump(self) -> bytes:
        lives = self._lives[: len(self._slots)].tobytes()
        return msgspec.msgpack.encode(_Stored(list(self._slots), lives, self.passing), order="sorted")

    def load(self, state: bytes, mine: Mine) -> None:
        stored = msgspec.msgpack.decode(state, type=_Stored)
        for key, life in zip(stored.keys, np.frombuffer(stored.lives, _LIFE).tolist(), strict=True):
            if key not in self._slots and mine(kin(*split_key(key))):
                self._add(key, life)
        self.passing |= {each: labels for each, labels in stored.passing.items() if mine(each)}

    def _add(self, key: str, life: tuple) -> None:
        slot = self._slots[key] = len(self._slots)
        self._kin.append(sys.intern(kin(*split_key(key))))
        self._lives = with_room(self._lives, slot)
        self._lives[slot] = life

    def _learn(self, bereaved: set[str]) -> set[str]:
        families: dict[str, list] = {each: [] for each in bereaved}
        for (key, slot), each in zip(self._slots.items(), self._kin, strict=True) if bereaved else ():
            if each in families:
                labels, (first, last, _, stopped) = split_key(key)[1], self._lives[slot].item()
                free = labels.keys() - _MEANINGFUL - status_labels(labels)
                families[each].append(({label: labels[label] for label in free}, first, last, stopped))
        changed = set()
        for each, lives in families.items():
            known = set(self.passing.get(each, ()))
            if found := short_lived(lives, min(life[1] for life in lives)) - known:
                self.passing[each] = sorted(known | found)
                changed.add(each)
        return changed
