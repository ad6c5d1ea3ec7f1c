"""The verdicts and change markers in force."""

import re
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from monitor.core.clock import DAY, MINUTE, from_datetime
from monitor.core.feedback import ChangeMarker, Verdict
from monitor.core.matcher import Matcher
from monitor.core.series import split_key

GUIDANCE = "guidance:"
"""The unit that it is saved as. Unlike any other, every shard holds it."""
MOST_VERDICTS = MOST_CHANGES = 5000
"""Past these, the oldest is withdrawn."""
EARLY = 2 * MINUTE
"""A change may be marked this long after an incident that it caused began."""
_LONGEST_REACH = 8 * DAY

_LABEL_VALUE = re.compile(r'="(?:[^\\"]++|\\.)*+"', re.DOTALL)


class _Marked(NamedTuple):
    at: int
    matcher: Matcher
    change: ChangeMarker


class Guidance:
    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}
        """By id, the oldest first."""
        self._by_family: dict[str, dict[str, Verdict]] = defaultdict(dict)
        """Those about alerts."""
        self._marked: list[_Marked] = []
        """In time order."""

    def __bool__(self) -> bool:
        return bool(self.verdicts or self._marked)

    @property
    def changes(self) -> list[ChangeMarker]:
        return [marked.change for marked in self._marked]

    def add(self, entry: Verdict | ChangeMarker) -> None:
        """In place of any with the same id."""
        self.remove(entry.id)
        if isinstance(entry, ChangeMarker):
            insort(self._marked, _marked(entry), key=lambda other: other.at)
            del self._marked[:-MOST_CHANGES]
            return
        self.verdicts[entry.id] = entry
        if entry.verdict != "missed":
            self._by_family[family_of(entry.series)][entry.id] = entry

    def remove(self, entry_id: str) -> None:
        self._marked = [marked for marked in self._marked if marked.change.id != entry_id]
        verdict = self.verdicts.pop(entry_id, None)
        if verdict and verdict.verdict != "missed":
            family = family_of(verdict.series)
            del self._by_family[family][entry_id]
            if not self._by_family[family]:
                del self._by_family[family]

    def given_with(self, verdict_id: str) -> list[Verdict]:
        """A verdict, and those that are one with it."""
        verdict = self.verdicts.get(verdict_id)
        if verdict is None or verdict.problem is None:
            return [verdict] if verdict else []
        return [other for other in self.verdicts.values() if other.problem == verdict.problem]

    def on_family(self, key: str) -> list[Verdict]:
        """The verdicts on the alerts of a series and of its siblings, the oldest first."""
        return list(self._by_family.get(family_of(key), {}).values()) if self._by_family else []

    def verdicts_of(self, key: str) -> list[Verdict]:
        return [verdict for verdict in self.verdicts.values() if verdict.is_about(key)]

    def changes_of(self, key: str) -> list[ChangeMarker]:
        name, labels = split_key(key)
        return [marked.change for marked in self._marked if marked.matcher.matches(name, labels)]

    def change_before(self, key: str, time: int, reach_of: Callable[[int], int]) -> ChangeMarker | None:
        """The latest change to a series, if `reach_of` its time extends to an incident that began then."""
        end = bisect_right(self._marked, time + EARLY, key=lambda marked: marked.at)
        if end:
            name, labels = split_key(key)
        for place in reversed(range(end)):
            at, matcher, change = self._marked[place]
            if at < time - _LONGEST_REACH or reach_of(at) < time:
                break
            if matcher.matches(name, labels):
                return change
        return None

    def copy(self) -> "Guidance":
        """For another thread to list from."""
        other = Guidance()
        other.verdicts, other._marked = dict(self.verdicts), list(self._marked)
        return other

    def dump(self) -> bytes:
        return msgspec.msgpack.encode((list(self.verdicts.values()), self.changes))

    def load(self, state: bytes) -> None:
        """Add what `dump` gave. Raises ValueError for state that it cannot read."""
        try:
            verdicts, changes = msgspec.msgpack.decode(state, type=tuple[list[Verdict], list[ChangeMarker]])
        except msgspec.DecodeError as error:
            raise ValueError(str(error)) from None
        for verdict in verdicts:
            self.add(verdict)
        merged = {change.id: change for change in (*self.changes, *changes)}.values()
        self._marked = sorted(map(_marked, merged), key=lambda marked: marked.at)


def _marked(change: ChangeMarker) -> _Marked:
    return _Marked(from_datetime(change.at), Matcher(change.matcher), change)


def family_of(key: str) -> str:
    """Siblings have one name and the same label names."""
    return _LABEL_VALUE.sub("", key)
