"""Dictionaries that are stored as a few blobs, of which only the changed ones are written."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")

log = logging.getLogger(__name__)


class Table(dict[str, Value]):
    """Whoever adds, changes or removes a value puts its key in `dirty`, as `put` and `drop` do.

    Keys that are added together share a blob, up to `size` of them, so a burst rewrites little else.
    """

    def __init__(self, name: str, kind: type[Value], blobs: Mapping[str, bytes], size: int = 128) -> None:
        self.dirty: set[str] = set()
        self._prefix, self._size = f"{name}/", size
        self._parts: dict[int, dict[str, Value]] = defaultdict(dict)
        self._part_of: dict[str, int] = {}
        self._newest = 0
        stored_as: Any = dict[str, kind]  # type: ignore[valid-type]
        for blob in (blob for blob in blobs if blob.startswith(self._prefix)):
            number = int(blob.removeprefix(self._prefix))
            self._newest = max(self._newest, number)
            try:
                self._parts[number] = msgspec.msgpack.decode(blobs[blob], type=stored_as)
            except (msgspec.DecodeError, UnicodeDecodeError):
                log.warning("a damaged record of problems is left out", extra={"record": blob})
            self._part_of |= dict.fromkeys(self._parts[number], number)
            self.update(self._parts[number])

    def put(self, key: str, value: Value) -> None:
        self[key] = value
        self.dirty.add(key)

    def drop(self, key: str) -> Value | None:
        if key in self:
            self.dirty.add(key)
        return self.pop(key, None)

    def changes(self) -> dict[str, bytes | None]:
        """The blobs to write, or to delete, since the last call."""
        parts, part_of, touched = self._parts, self._part_of, set()
        for key in self.dirty:
            if key in self:
                if (number := part_of.get(key)) is None:
                    self._newest += len(parts[self._newest]) >= self._size
                    number = part_of[key] = self._newest
                parts[number][key] = self[key]
            elif (number := part_of.pop(key, None)) is None:
                continue
            else:
                del parts[number][key]
            touched.add(number)
        self.dirty.clear()
        emptied = {number for number in touched if not parts[number]}
        for number in emptied:
            del parts[number]
        encode = msgspec.msgpack.encode
        return {f"{self._prefix}{n}": None if n in emptied else encode(parts[n]) for n in touched}
