"""Fixed-size state for many units, as one array of records."""

import hashlib

import numpy as np

from monitor.engine.runtime.schedule import FOREVER


class Slots:
    """Maps keys to records. `records` moves when it grows, so keep no view of it across `add`."""

    def __init__(self, record: np.dtype, version: int) -> None:
        self.records = np.zeros(1, record)
        self.due = np.full(1, FOREVER)
        """When each unit next needs attention if no point comes. Apart, so that it is quick to scan."""
        self.slot_of: dict[str, int] = {}
        self.keys = [""]
        self._free = [0]
        self._header = version.to_bytes(2, "little")

    def add(self, key: str) -> int:
        """A slot with a zeroed record."""
        if not self._free:
            self._grow()
        slot = self.slot_of[key] = self._free.pop()
        self.keys[slot] = key
        return slot

    def remove(self, key: str) -> None:
        slot = self.slot_of.pop(key)
        self.clear(slot)
        self.keys[slot] = ""
        self._free.append(slot)

    def clear(self, slot: int) -> None:
        self._bytes(slot)[:] = 0
        self.due[slot] = FOREVER

    def dump(self, key: str) -> bytes:
        return self._header + self._bytes(self.slot_of[key]).data

    def load(self, key: str, state: bytes) -> int:
        if not state.startswith(self._header) or len(state) != len(self._header) + self.records.itemsize:
            raise ValueError("the model is stored in an unknown layout")
        slot = self.slot_of[key] if key in self.slot_of else self.add(key)
        self._bytes(slot)[:] = np.frombuffer(state, np.uint8, offset=len(self._header))
        return slot

    def _bytes(self, slot: int) -> np.ndarray:
        return self.records[slot : slot + 1].view(np.uint8)

    def _grow(self) -> None:
        """By a little and in place: a copy of a large fleet would need twice its memory."""
        size = len(self.records)
        extra = 1 + size // 64
        self.records.resize(size + extra, refcheck=False)
        self.due = np.concatenate([self.due, np.full(extra, FOREVER)])
        self.keys += [""] * extra
        self._free += reversed(range(size, size + extra))


def seed_of(key: str) -> int:
    """A unit's own seed, the same in every process."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=4).digest(), "little")
