"""Durable silences, in force now or scheduled."""

import secrets

from monitor.core.clock import DAY, NEVER, from_datetime, to_datetime
from monitor.core.delivery import Silence
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.notify.backlog import Progress
from monitor.notify.state import State

MOST = 1000
_LONGEST_TEXT = 4096
_FURTHEST = 366 * DAY
_KIND = "silence"


def new_silence(
    matcher: Matcher, duration: int, comment: str, starts_at: int | None, now: int, warning: str | None = None
) -> Silence:
    starts_at = now if starts_at is None else starts_at
    if len(matcher.text) + len(comment) > _LONGEST_TEXT:
        raise MonitorError(f"a silence's matcher and comment hold at most {_LONGEST_TEXT} characters")
    if starts_at + duration <= now:
        raise MonitorError(f"that silence would have ended at {to_datetime(starts_at + duration):%F %R} UTC")
    if starts_at > now + _FURTHEST:
        raise MonitorError("a silence starts within 366 days")
    return Silence(
        id=secrets.token_hex(6),
        matcher=matcher.text,
        starts_at=to_datetime(starts_at),
        ends_at=to_datetime(starts_at + duration),
        comment=comment,
        warning=warning,
    )


class Silences:
    """One that runs out while the monitor is down, or behind, still covers the alerts of its time."""

    def __init__(self, state: State, now: int) -> None:
        self._state = state
        stored = state.restore(_KIND, Silence).values()
        self._all = {silence.id: (silence, Matcher(silence.matcher)) for silence in stored}
        self._now = now
        self._lapsed = {silence.id for silence in stored if from_datetime(silence.ends_at) <= now}
        self._in_force = self._current()

    def add(self, silence: Silence, now: int) -> None:
        if len(self._all) >= MOST:
            raise MonitorError(
                f"{MOST} silences are in force or scheduled, which is the limit; end some first"
            )
        self._all[silence.id] = silence, Matcher(silence.matcher)
        self._state.put(_KIND, silence.id, silence)
        self._now = now
        self._in_force = self._current()

    def remove(self, silence_id: str) -> bool:
        if self._all.pop(silence_id, None) is None:
            return False
        self._lapsed.discard(silence_id)
        self._in_force.pop(silence_id, None)
        self._state.put(_KIND, silence_id, None)
        return True

    def refresh(self, now: int, progress: Progress, clock: int) -> tuple[bool, bool]:
        """Whether any has begun, and whether any has ended. Alerts are known up to the event time `clock`."""
        self._now, before, count = now, self._in_force.keys(), len(self._all)
        for silence, _ in list(self._all.values()):
            if (end := from_datetime(silence.ends_at)) <= now:
                behind = not progress.caught_up and (progress.clock > NEVER or silence.id in self._lapsed)
                if behind and clock < end:
                    self._lapsed.add(silence.id)
                else:
                    self.remove(silence.id)
        self._in_force = self._current()
        return bool(self._in_force.keys() - before), len(self._all) < count

    def listed(self) -> list[Silence]:
        """Those in force or scheduled."""
        silences = (silence for silence, _ in self._all.values() if silence.id not in self._lapsed)
        return sorted(silences, key=lambda each: each.ends_at)

    @property
    def in_force(self) -> int:
        return len(self._in_force)

    def cover(self, event: Event) -> bool:
        if not self._all:
            return False
        lapsed = (self._all[id] for id in self._lapsed)
        matchers = [*self._in_force.values(), *(m for s, m in lapsed if s.starts_at <= event.at < s.ends_at)]
        return any(matcher.matches(event.name, event.labels) for matcher in matchers)

    def _current(self) -> dict[str, Matcher]:
        now = to_datetime(self._now)
        return {s.id: m for s, m in self._all.values() if s.starts_at <= now and s.id not in self._lapsed}
