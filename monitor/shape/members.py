"""Watching series come and go, to learn which of their labels are short-lived."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.signals import SERVICE_LABELS, kin
from monitor.core.churn import HANDOVER, short_lived
from monitor.core.hashing import stable_hash
from monitor.core.outcomes import status_labels
from monitor.core.series import split_key
from monitor.shape.slots import NONE, Slots
from monitor.shape.step import LONGEST_IDLE, Mine

_LIFE = np.dtype([("first", "<i8"), ("last", "<i8"), ("points", "<i8"), ("kin", "<i8")])
_STEPS = 10
"""A series has stopped once it has kept and then missed so many. A sparse one never has."""
_MEANINGFUL = SERVICE_LABELS | {"le", "quantile"}


class Members:
    def __init__(self, room: int) -> None:
        self._slots = Slots(np.zeros((), _LIFE), room)
        self.passing: dict[str, list[str]] = {}
        """By `kin`, the labels that have proved short-lived."""

    def see(self, keys: Sequence[str], index: NDArray, now: NDArray[np.int64]) -> None:
        """Points in time order. Keys may repeat."""

        def admit(key: str, slot: int, point: int) -> None:
            self._slots.rows[slot] = now[point], 0, 0, hash_of(kin(*split_key(key)))

        slots = self._slots.find(keys, index, admit)
        lives, held = self._slots.rows, slots != NONE
        lives["last"][slots[held]] = now[held]
        np.add.at(lives["points"], slots[held], 1)

    def first_seen(self, key: str) -> int:
        """0 if it is not watched."""
        slot = self._slots.numbers.get(key)
        return 0 if slot is None else int(self._slots.rows[slot]["first"])

    def sweep(self, before: int, now: int) -> bool:
        """Learn from the series that have stopped since `before`. True if a label has proved short-lived."""
        lives = self._slots.rows
        step = (lives["last"] - lives["first"]) // np.maximum(lives["points"] - 1, 1)
        end = lives["last"] + np.maximum(HANDOVER, _STEPS * step)
        stopped = (lives["points"] >= _STEPS) & (end < now)
        learned = self._learn(np.isin(lives["kin"], lives["kin"][stopped & (end >= before)]), stopped)
        if not (kept := now - lives["last"] <= LONGEST_IDLE).all():
            self._slots.keep(kept)
            left = set(self._slots.rows["kin"].tolist())
            self.passing = {each: labels for each, labels in self.passing.items() if hash_of(each) in left}
        return learned

    def dump(self) -> bytes:
        stored = self._slots.keys, self._slots.rows.tobytes(), self.passing
        return msgspec.msgpack.encode(stored, order="sorted")

    def load(self, state: bytes, mine: Mine) -> None:
        keys, lives, passing = msgspec.msgpack.decode(state, type=tuple[list[str], bytes, dict])
        self._slots.join(keys, self._slots.parse(keys, lives), (mine(kin(*split_key(key))) for key in keys))
        self.passing |= {each: labels for each, labels in passing.items() if mine(each)}

    def _learn(self, bereaved: NDArray[np.bool_], stopped: NDArray[np.bool_]) -> bool:
        families = defaultdict(list)
        for slot in np.flatnonzero(bereaved).tolist():
            name, labels = split_key(self._slots.keys[slot])
            first, last, *_ = self._slots.rows[slot].item()
            free = {label: labels[label] for label in labels.keys() - _MEANINGFUL - status_labels(labels)}
            families[kin(name, labels)].append((free, first, last, bool(stopped[slot])))
        learned = False
        for each, lives in families.items():
            known = set(self.passing.get(each, ()))
            if found := short_lived(lives, min(life[1] for life in lives)) - known:
                self.passing[each], learned = sorted(known | found), True
        return learned


def hash_of(text: str) -> int:
    return int.from_bytes(stable_hash(text, 7))
