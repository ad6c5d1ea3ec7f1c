"""The common ground of JSON formats: the limit on nesting, lists of entries, and bare NaN."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.decode.decoder import Decoder
from monitor.decode.errors import Malformed
from monitor.decode.values import label_text

_NOT_OPENING = bytes(set(range(256)) - set(b"[{"))
_QUOTE, _BACKSLASH, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\[]{}'
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_RAW_ENTRIES = msgspec.json.Decoder(list[msgspec.Raw])
_LABELS = msgspec.json.Decoder(dict[str, Any] | None)

NO_LABELS = msgspec.Raw(b"null")
Time = int | float | str | None


class JsonDecoder(Decoder):
    """A message is one entry or a list of them."""

    def expect(self, entry: Any, strict: bool = True) -> None:
        """Name the type of an entry. Unless `strict`, numbers may come in quotes."""
        message = Any if entry is Any else entry | list[entry]
        self._parse: Callable[[Any], Any] = msgspec.json.Decoder(message, strict=strict).decode
        self._parse_entry: Callable[[Any], Any] = msgspec.json.Decoder(entry, strict=strict).decode

    def entry(self, entry: Any, default_time: int) -> None:
        raise NotImplementedError

    def read(self, payload: bytes, default_time: int) -> None:
        deepest = self.limits.nesting
        if (
            len(payload.translate(None, _NOT_OPENING)) > deepest
            and _depth(np.frombuffer(payload, np.uint8)) > deepest
        ):
            raise Malformed("too_deep", f"the message is nested deeper than limits.nesting, {deepest}")
        try:
            message = self._parse(payload)
        except msgspec.DecodeError:
            if b"NaN" in payload or b"Infinity" in payload:  # not JSON, but Python and Java write them
                payload = _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", payload)
            entries = _RAW_ENTRIES.decode(payload) if payload.lstrip()[:1] == b"[" else [payload]
            self.each(entries, self._raw_entry, default_time)
            return
        if type(message) is list:
            self.each(message, self.entry, default_time)
        else:
            self.entry(message, default_time)

    def parse_many(self, payloads: Sequence[bytes]) -> list[Any]:
        """One entry for each message. Raises one of FAULTS."""
        if _depth(np.frombuffer(b"".join(payloads), np.uint8)) > self.limits.nesting:
            raise RecursionError
        return list(map(self._parse_entry, payloads))

    def _raw_entry(self, raw: msgspec.Raw | bytes, default_time: int) -> None:
        self.entry(self._parse_entry(raw), default_time)


def labels_of(raw: bytes) -> dict[str, str]:
    try:
        labels = _LABELS.decode(raw) or {}
    except msgspec.ValidationError as error:
        raise Malformed("malformed", f"labels: {error}") from None
    return {label: label_text(value) for label, value in labels.items()}


@kernel
def _depth(text: NDArray[np.uint8]) -> int:
    depth = deepest = 0
    quoted = escaped = False
    for byte in text:
        if escaped:
            escaped = False
        elif byte == _QUOTE:
            quoted = not quoted
        elif quoted:
            escaped = byte == _BACKSLASH
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            depth += 1
            deepest = max(deepest, depth)
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth -= 1
    return deepest
