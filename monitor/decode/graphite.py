"""Graphite's plain text: `path[;tag=value] value seconds`, one point a line."""

from monitor.decode.decoder import Decoder, number
from monitor.decode.errors import Malformed, excerpt

_NOW = (b"-1", b"N")


class GraphiteDecoder(Decoder):
    def read(self, payload: bytes, default_time: int) -> None:
        self.each(payload.splitlines(), self._line, default_time)

    def _line(self, line: bytes, default_time: int) -> None:
        words = line.split(None, 3)
        if len(words) == 3 and words[2] not in _NOW:
            self.cells += (self._keys[words[0]], self.time(words[2]), number(words[1]))
        elif len(words) in (2, 3):
            self.cells += (self._keys[words[0]], default_time, number(words[1]))
        elif words:
            raise Malformed("malformed", f"{excerpt(line)} is not `path value time`")

    def key_of(self, path: bytes) -> str:
        name, *tags = path.decode().split(";")
        pairs = [tag.partition("=") for tag in tags]
        if name.startswith(("{", "[", '"')) or not all(label and equals for label, equals, _ in pairs):
            raise Malformed("malformed", f"{excerpt(path)} is not a Graphite path")
        return self.key(name, {label: value for label, _, value in pairs})
