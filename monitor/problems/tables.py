"""Dictionaries that are stored as a few blobs, of which only the changed ones are written."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeVar
from zlib import crc32

import msgspec

Value = TypeVar("Value")

log = logging.getLogger(__name__)


class Table(dict[str, Value]):
    """Whoever adds, changes or removes a value puts its key in `dirty`, as `put` and `drop` do."""

    def __init__(self, name: str, kind: type[Value], blobs: Mapping[str, bytes], parts: int = 256) -> None:
        self.dirty: set[str] = set()
        self._prefix, self._count = f"{name}/", parts
        self._parts: dict[int, dict[str, Value]] = defaultdict(dict)
        stored_as: Any = dict[str, kind]  # type: ignore[valid-type]
        for blob in sorted(blob for blob in blobs if blob.startswith(self._prefix)):
            try:
                part = msgspec.msgpack.decode(blobs[blob], type=stored_as)
            except (msgspec.DecodeError, UnicodeDecodeError):
                log.warning("a damaged record of problems is left out", extra={"record": blob})
                continue
            self._parts[int(blob.removeprefix(self._prefix))] = part
            self.update(part)

    def put(self, key: str, value: Value) -> None:
        self[key] = value
        self.dirty.add(key)

    def drop(self, key: str) -> Value | None:
        if key in self:
            self.dirty.add(key)
        return self.pop(key, None)

    def changes(self) -> dict[str, bytes | None]:
        """The blobs to write, or to delete, since the last call."""
        touched = set()
        for key in self.dirty:
            number = crc32(key.encode()) % self._count
            touched.add(number)
            if key in self:
                self._parts[number][key] = self[key]
            else:
                self._parts[number].pop(key, None)
        self.dirty.clear()
        encode = msgspec.msgpack.encode
        return {f"{self._prefix}{n}": encode(self._parts[n]) if self._parts[n] else None for n in touched}
