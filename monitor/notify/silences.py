"""Durable silences, in force now or scheduled."""

import secrets

from monitor.core.clock import DAY, NEVER, from_datetime, to_datetime
from monitor.core.delivery import Silence
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.notify.state import Progress, State

MOST = 1000
_LONGEST_TEXT = 4096
_FURTHEST = 366 * DAY
_KIND = "silence"


class Silences:
    """Being down changes nothing: a silence covers the alerts that it would have covered."""

    def __init__(self, state: State, now: int) -> None:
        self._state, self._started = state, now
        self._all = {id: (each, Matcher(each.matcher)) for id, each in state.silences.items()}
        self._look(now)

    def add(
        self, matcher: Matcher, duration: int, comment: str, start: int | None, now: int, warning: str | None
    ) -> Silence:
        start = now if start is None else start
        if len(matcher.text) + len(comment) > _LONGEST_TEXT:
            raise MonitorError(f"a silence's matcher and comment hold at most {_LONGEST_TEXT} characters")
        if start + duration <= now:
            raise MonitorError(f"that silence would have ended at {to_datetime(start + duration):%F %R} UTC")
        if start > now + _FURTHEST:
            raise MonitorError("a silence starts within 366 days")
        if len(self._all) >= MOST:
            raise MonitorError(f"{MOST} silences are in force or scheduled, the limit; end some first")
        silence = Silence(
            id=secrets.token_hex(6),
            matcher=matcher.text,
            starts_at=to_datetime(start),
            ends_at=to_datetime(start + duration),
            comment=comment,
            warning=warning,
            scheduled=start > now,
        )
        self._all[silence.id] = silence, matcher
        self._state.put(_KIND, silence.id, silence)
        self._look(now)
        return silence

    def remove(self, id: str) -> bool:
        if found := self._all.pop(id, None):
            self.in_force.discard(id)
            self._state.put(_KIND, id, None)
        return bool(found)

    def refresh(self, now: int, progress: Progress, clock: int) -> bool:
        """Whether any has begun or ended. One is kept until the alerts of its time, up to `clock`, are in."""
        before = set(self.in_force), len(self._all)
        for silence, _ in list(self._all.values()):
            end = from_datetime(silence.ends_at)
            behind = not progress.caught_up and (progress.clock > NEVER or end <= self._started)
            if end <= now and not (behind and clock < end):
                self.remove(silence.id)
        self._look(now)
        return before != (self.in_force, len(self._all))

    def listed(self) -> list[Silence]:
        """Those in force or scheduled."""
        silences = (silence for silence, _ in self._all.values() if silence.ends_at > self._now)
        return sorted(silences, key=lambda each: each.ends_at)

    def cover(self, event: Event) -> Silence | None:
        for silence, matcher in self._all.values():
            if silence.id in self.in_force:
                is_time = not (silence.scheduled and event.late and event.at < silence.starts_at)
            else:
                is_time = silence.starts_at <= event.at < silence.ends_at <= self._now
            if is_time and matcher.matches(event.name, event.labels):
                return silence
        return None

    def _look(self, now: int) -> None:
        self._now = to_datetime(now)
        self.in_force = {s.id for s, _ in self._all.values() if s.starts_at <= self._now < s.ends_at}
