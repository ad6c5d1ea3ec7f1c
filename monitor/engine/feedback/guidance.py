"""The verdicts and change markers in force."""

import re
from bisect import bisect_right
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
    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}
        """By id, the oldest first."""
        self.changes: list[ChangeMarker] = []
        """In time order."""
        self._by_family: dict[str, list[Verdict]] | None = None
        """The verdicts on alerts, once they have been asked for."""

    def __bool__(self) -> bool:
        return bool(self.verdicts or self.changes)

    def add(self, entry: Verdict | ChangeMarker) -> None:
        """In place of any with the same id."""
        self.remove(entry.id)
        if isinstance(entry, Verdict):
            self.verdicts[entry.id], self._by_family = entry, None
        else:
            self.changes = sorted([*self.changes, entry], key=_time_of)[-MOST_CHANGES:]

    def remove(self, entry_id: str) -> None:
        self.changes = [change for change in self.changes if change.id != entry_id]
        if self.verdicts.pop(entry_id, None):
            self._by_family = None

    def on_family(self, key: str) -> list[Verdict]:
        """The verdicts on the alerts of a series and of its siblings, the oldest first."""
        if self._by_family is None:
            self._by_family = {}
            for verdict in self.verdicts.values():
                if verdict.verdict != "missed":
                    self._by_family.setdefault(family_of(verdict.series), []).append(verdict)
        return self._by_family.get(family_of(key), []) if self._by_family else []

    def verdicts_of(self, key: str) -> list[Verdict]:
        return [verdict for verdict in self.verdicts.values() if verdict.is_about(key)]

    def changes_of(self, key: str) -> list[ChangeMarker]:
        return [change for change in self.changes if selector(change.matcher)(key)]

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

    def copy(self) -> "Guidance":
        """For another thread to list from."""
        other = Guidance()
        other.verdicts, other.changes = dict(self.verdicts), list(self.changes)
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
        merged = {change.id: change for change in (*self.changes, *changes)}
        self.changes = sorted(merged.values(), key=_time_of)


def family_of(key: str) -> str:
    """Siblings have one name and the same label names."""
    return _LABEL_VALUE.sub("", key)


def began_after(change: ChangeMarker, starts_at: int) -> str:
    waited = starts_at - from_datetime(change.at)
    when = f"{in_words(waited)} after" if waited >= MINUTE else "with"
    return f"It began {when}: {change.note.rstrip('.')}."
