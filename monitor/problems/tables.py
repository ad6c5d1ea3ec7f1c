"""Dictionaries that are stored as a few blobs, of which only the changed ones are written."""

import logging
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")

log = logging.getLogger(__name__)


def decoded(blobs: Mapping[str, bytes], prefix: str, kind: type[Value]) -> dict[str, Value | None]:
    """The records whose names begin so, by the rest of their names. A damaged one is None."""

    def decode(name: str) -> Value | None:
        try:
            return msgspec.msgpack.decode(blobs[name], type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError):
            log.warning("a damaged record of alerts is left out", extra={"record": name})
            return None

    return {name.removeprefix(prefix): decode(name) for name in blobs if name.startswith(prefix)}


class Table(dict[str, Value]):
    """Whoever adds, changes or removes a value puts its key in `dirty`, as `put` and `drop` do.

    Keys that are added between two calls of `changes` share a blob, up to `size` of them. So a burst makes
    few blobs, and rewrites no others.
    """

    def __init__(self, name: str, kind: type[Value], blobs: Mapping[str, bytes], size: int = 128) -> None:
        self.dirty: set[str] = set()
        self._prefix, self._size = f"{name}/", size
        stored_as: Any = dict[str, kind]  # type: ignore[valid-type]
        self._parts = {int(n): part or {} for n, part in decoded(blobs, self._prefix, stored_as).items()}
        self._part_of = {key: number for number, part in self._parts.items() for key in part}
        self._newest = max(self._parts, default=0)
        self._touched = {number for number, part in self._parts.items() if not part}
        self.update(item for part in self._parts.values() for item in part.items())

    def put(self, key: str, value: Value) -> None:
        self[key] = value
        self.dirty.add(key)

    def drop(self, key: str) -> Value | None:
        if key in self:
            self.dirty.add(key)
        return self.pop(key, None)

    def sort(self, key: Callable[[Value], Any]) -> None:
        """Blobs keep no order. Only before any key is added."""
        for name in sorted(self, key=lambda name: key(self[name])):
            self[name] = self.pop(name)

    def changes(self) -> dict[str, bytes | None]:
        """The blobs to write, or to delete, since the last call."""
        parts, part_of, new = self._parts, self._part_of, 0
        touched, self._touched = self._touched, set()
        for key in self.dirty:
            if (number := part_of.get(key)) is None:
                new += key in self
                continue
            touched.add(number)
            if key in self:
                parts[number][key] = self[key]
            else:
                del parts[number][key], part_of[key]
        self.dirty.clear()
        latest = islice((item for item in reversed(self.items()) if item[0] not in part_of), new)
        while part := dict(islice(latest, self._size)):
            self._newest += 1
            parts[self._newest] = part
            part_of |= dict.fromkeys(part, self._newest)
            touched.add(self._newest)
        emptied = {number for number in touched if not parts[number]}
        for number in emptied:
            del parts[number]
        encode = msgspec.msgpack.encode
        return {f"{self._prefix}{n}": None if n in emptied else encode(parts[n]) for n in touched}


class Tables(list[Table]):
    """All that a tracker stores."""

    def __init__(self, blobs: Mapping[str, bytes]) -> None:
        self.blobs = blobs

    def open(self, name: str, kind: type[Value], size: int = 128) -> Table[Value]:
        self.append(Table(name, kind, self.blobs, size))
        return self[-1]
