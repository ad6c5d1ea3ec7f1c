"""Durable silences."""

import secrets

from monitor.core.clock import from_datetime, to_datetime
from monitor.core.delivery import Silence
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.notify.journal import Journal

MOST = 1000
_LONGEST_TEXT = 4096
_KIND = "silence"


class Silences:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        stored = journal.restore(_KIND, Silence).values()
        self._active = {silence.id: (silence, Matcher(silence.matcher)) for silence in stored}

    def add(self, matcher: Matcher, duration: int, comment: str, now: int) -> Silence:
        if len(matcher.text) + len(comment) > _LONGEST_TEXT:
            raise MonitorError(f"a silence's matcher and comment hold at most {_LONGEST_TEXT} characters")
        if len(self._active) >= MOST:
            raise MonitorError(f"{MOST} silences are in force, which is the limit; end some first")
        silence = Silence(
            id=secrets.token_hex(6),
            matcher=matcher.text,
            starts_at=to_datetime(now),
            ends_at=to_datetime(now + duration),
            comment=comment,
        )
        self._active[silence.id] = silence, matcher
        self._journal.put(_KIND, silence.id, silence)
        return silence

    def remove(self, silence_id: str) -> bool:
        if self._active.pop(silence_id, None) is None:
            return False
        self._journal.put(_KIND, silence_id, None)
        return True

    def expire(self, now: int) -> bool:
        """Drop the silences that have run out, and say whether there were any."""
        over = [silence.id for silence in self.active() if from_datetime(silence.ends_at) <= now]
        for silence_id in over:
            self.remove(silence_id)
        return bool(over)

    def active(self) -> list[Silence]:
        return sorted((silence for silence, _ in self._active.values()), key=lambda each: each.ends_at)

    def cover(self, event: Event) -> bool:
        active = self._active.values()
        return bool(active) and any(matcher.matches(event.name, event.labels) for _, matcher in active)
