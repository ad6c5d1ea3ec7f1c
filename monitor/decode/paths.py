"""Finding fields in a record of any shape."""

from itertools import repeat
from typing import Any

from monitor.config.events import LabelPaths, label_paths
from monitor.decode.errors import Malformed, excerpt
from monitor.decode.reader import label_text

ABSENT: Any = object()


class Path:
    """Dots step into objects, and into lists by position. A key that holds the dots itself wins."""

    def __init__(self, text: str) -> None:
        self.text = text
        head, dot, rest = text.partition(".")
        self._head = head
        self._position = int(head) if head.isdecimal() else None
        self._rest = Path(rest) if dot else None

    def within(self, node: Any) -> Any:
        if type(node) is dict:
            if self.text in node:
                return node[self.text]
            node = node.get(self._head, ABSENT)
        elif type(node) is list and self._position is not None and self._position < len(node):
            node = node[self._position]
        else:
            return ABSENT
        return self._rest.within(node) if self._rest else node

    def column(self, records: list[dict[str, Any]]) -> list[Any]:
        if self._rest:
            return list(map(self.within, records))
        return list(map(dict.get, records, repeat(self.text), repeat(ABSENT)))

    def find(self, entry: Any, message: Any) -> Any:
        found = self.within(entry)
        return self.within(message) if found is ABSENT and message is not entry else found

    __call__ = find

    def require(self, entry: Any, message: Any) -> Any:
        found = self.find(entry, message)
        if found is ABSENT:
            raise Malformed("malformed", f"nothing at `{self.text}` in {excerpt(entry)}")
        return found

    def entries(self, message: Any) -> list[Any]:
        entries = self.within(message)
        if type(entries) is not list:
            raise Malformed("malformed", f"the message has no list at `{self.text}`")
        return entries


class LabelFinder:
    def __init__(self, paths: LabelPaths) -> None:
        self._paths = [(label, Path(text)) for label, text in label_paths(paths).items()]

    def columns(self, records: list[dict[str, Any]]) -> list[tuple[tuple[str, str], ...]]:
        """What `find` gives for each of many records."""
        columns = [(label, path.column(records)) for label, path in self._paths]
        if columns and all(set(map(type, column)) == {str} for _, column in columns):
            return list(zip(*(zip(repeat(label), column) for label, column in columns), strict=True))
        return [tuple(self.find(record, record)) for record in records]

    def find(self, entry: Any, message: Any) -> list[tuple[str, str]]:
        labels = []
        for label, path in self._paths:
            found = path.find(entry, message)
            if type(found) is str:
                labels.append((label, found))
            elif type(found) is dict:
                labels += [(inner, label_text(value)) for inner, value in found.items()]
            elif found is not ABSENT:
                labels.append((label, label_text(found)))
        return labels
