"""The verdicts and change markers in force."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from monitor.config.rules import Policy
from monitor.core.clock import DAY, MINUTE, from_datetime, in_words, to_datetime
from monitor.core.feedback import ChangeMarker, Verdict, selector
from monitor.engine.runtime.policy import period_at

GUIDANCE = "guidance:"
"""The unit that it is saved as. Unlike any other, every shard holds it."""
MOST_VERDICTS = MOST_CHANGES = 5000
"""Past these, the oldest is withdrawn."""
EARLY = 2 * MINUTE
"""A change may be marked this long after an incident that it caused began."""
REACH, REACH_STEPS = 30 * MINUTE, 3
"""An incident follows a change if it begins within the longer of these."""
_LONGEST_WINDOW, _LONGEST_REACH = 7 * DAY, 8 * DAY

_LABEL_VALUE = re.compile(r'="(?:[^\\"]++|\\.)*+"', re.DOTALL)
_time_of = attrgetter("at")


class Guidance:
    """Its collections are replaced and never changed, so a shallow copy is safe in another thread."""

    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}
        """By id, the oldest first."""
        self.changes: list[ChangeMarker] = []
        """In time order."""
        self._by_family: dict[str, list[Verdict]] = {}

    def __bool__(self) -> bool:
        return bool(self.verdicts or self.changes)

    def amend(self, *added: Verdict | ChangeMarker, without: Iterable[str] = ()) -> None:
        """An entry takes the place of any with its id."""
        gone = {*without, *(entry.id for entry in added)}
        before: list[Verdict | ChangeMarker] = [*self.verdicts.values(), *self.changes]
        entries = [*(entry for entry in before if entry.id not in gone), *added]
        self.verdicts = {entry.id: entry for entry in entries if isinstance(entry, Verdict)}
        changes = (entry for entry in entries if isinstance(entry, ChangeMarker))
        self.changes, self._by_family = sorted(changes, key=_time_of)[-MOST_CHANGES:], {}
        for verdict in self.verdicts.values():
            if verdict.verdict != "missed":
                self._by_family.setdefault(family_of(verdict.series), []).append(verdict)

    def on_family(self, key: str) -> list[Verdict]:
        """The verdicts on the alerts of a series and of its siblings, the oldest first."""
        return self._by_family.get(family_of(key), []) if self._by_family else []

    def change_before(self, key: str, policy: Policy, time: int, step: int) -> ChangeMarker | None:
        """The change that an incident which began then followed. Time in a calendar window does not count."""
        for place in reversed(range(bisect_right(self.changes, to_datetime(time + EARLY), key=_time_of))):
            change = self.changes[place]
            at = end = from_datetime(change.at)
            while (period := period_at(policy, end)).muted and end < at + _LONGEST_WINDOW:
                end = period.until
            if at < time - _LONGEST_REACH or end + max(REACH, REACH_STEPS * step) < time:
                break
            if selector(change.matcher)(key):
                return change
        return None

    def dump(self) -> bytes:
        return msgspec.msgpack.encode((list(self.verdicts.values()), self.changes))

    def load(self, state: bytes) -> None:
        """Add what `dump` gave. Raises ValueError for state that it cannot read."""
        verdicts, changes = msgspec.msgpack.decode(state, type=tuple[list[Verdict], list[ChangeMarker]])
        self.amend(*verdicts, *changes)


def family_of(key: str) -> str:
    """Siblings have one name and the same label names."""
    return _LABEL_VALUE.sub("", key)


def began_after(change: ChangeMarker, starts_at: int) -> str:
    waited = starts_at - from_datetime(change.at)
    when = f"{in_words(waited)} after" if waited >= MINUTE else "with"
    return f"It began {when}: {change.note.rstrip('.')}."
