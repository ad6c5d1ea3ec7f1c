"""Series that take the place of others, as in a deploy. Those may then fade and stop in peace."""

from collections import defaultdict
from collections.abc import Mapping

import msgspec

from monitor.config.policies import Policies
from monitor.core.clock import HOUR, MINUTE, NEVER, SECOND
from monitor.core.events import Event
from monitor.core.series import series_key, split_key
from monitor.problems.labels import HOSTS, SERVICES, SITES
from monitor.problems.records import Life
from monitor.problems.tables import Tables

_OVERLAP = {False: 15 * MINUTE, True: HOUR}
"""A successor may start this long before the series that it replaces stops, by whether that is a pod's."""
_YOUNGER = 2 * MINUTE
_FALLING, _SUCCEEDED = 30 * SECOND, 2 * MINUTE
"""How long a pod must go on reporting: after any fall, and after any anomaly once a successor is there."""
_LONGEST = 20 * MINUTE


class _Held(msgspec.Struct):
    event: Event
    since: int
    until: int


class Successors:
    def __init__(self, tables: Tables, lives: Mapping[str, Life]) -> None:
        self._lives, self._oldest = lives, min((life.first for life in lives.values()), default=-NEVER)
        self.newcomers = tables.open("newcomers", int)
        """Series that began lately and have replaced none, with their first times."""
        self.held = tables.open("held", _Held)
        """Alerts that wait until their series has outlived them. If it stops first, there is no alert."""

    def reconfigure(self, policies: Policies) -> None:
        self._policies, self._by_post = policies, defaultdict[str, dict[str, int]](dict)
        for key, first in sorted(self.newcomers.items(), key=lambda item: item[::-1]):
            for post in self._posts(key):
                self._by_post[post][key] = first

    def is_passing(self, key: str) -> bool:
        """Whether the series is a pod's, or another thing's that deploys replace."""
        name, labels = split_key(key)
        return any(label in labels for label in self._policies.of(name, labels).ephemeral_labels or ())

    def _posts(self, key: str) -> list[str]:
        """What a series may have in common with the one that would replace it.

        That is all but its host and what deploys change. If it has neither, any one label may be a host's
        under another name.
        """
        name, labels = split_key(key)
        changing = self._policies.of(name, labels).ephemeral_labels or ()
        lasting = {k: v for k, v in labels.items() if k not in HOSTS and k not in changing}
        unknown = [k for k in labels if k not in SERVICES and k not in SITES and lasting == labels]
        return [series_key(name, lasting | {k: "*"}) for k in unknown] or [series_key(name, lasting)]

    def begin(self, key: str, first: int, now: int) -> None:
        self._oldest = min(self._oldest, first)
        if first >= max(now - _OVERLAP[True], self._oldest + _YOUNGER):
            self.newcomers.put(key, first)
            for post in self._posts(key):
                self._by_post[post][key] = first

    def of(self, key: str, last: int) -> str | None:
        """The latest newcomer in the same post as a series whose last point was then."""
        if not self.newcomers or key not in self._lives:
            return None
        since = max(last - _OVERLAP[self.is_passing(key)], self._lives[key].first + _YOUNGER)
        peers = filter(None, map(self._by_post.get, self._posts(key)))
        latest = (next(reversed(each.items())) for each in peers)
        return next((peer for peer, first in latest if first >= since), None)

    def replace(self, key: str, last: int) -> str | None:
        if successor := self.of(key, last):
            self.claim(successor)
        return successor

    def claim(self, newcomer: str) -> None:
        """It can replace no other, or no longer."""
        for post in self._posts(newcomer) if self.newcomers.drop(newcomer) is not None else ():
            del self._by_post[post][newcomer]
            if not self._by_post[post]:
                del self._by_post[post]

    def sift(self, event: Event, now: int) -> list[Event]:
        """What becomes of an anomaly's event. A pod's last points before a deploy look like an anomaly."""
        key = event.series
        if key in self.held and self.held[key].event.id == event.id:
            firing = self.release(key, -NEVER) if event.status == "resolved" else []
            return [*firing, event] if firing and event.resolution != "data_stopped" else []
        if event.status == "firing" and not event.problem and key not in self.held and key in self._lives:
            falls = event.shape == "frozen" or (event.value or 0.0) < (event.expected or 0.0)
            wait = _SUCCEEDED if self.of(key, now) else _FALLING * falls
            if wait and self.is_passing(key):
                self.held.put(key, _Held(event, now, now + wait))
                return []
        return [event]

    def release(self, key: str, reported: int) -> list[Event]:
        """The alert that a series has outlived by reporting at that time."""
        held = self.held.drop(key) if key in self.held and reported >= self.held[key].until else None
        return [held.event] if held else []

    def tidy(self, now: int) -> list[Event]:
        """Gives the alerts that have waited too long."""
        for key in [key for key, first in self.newcomers.items() if now - first > 2 * _OVERLAP[True]]:
            self.claim(key)
        late = sorted(key for key, held in self.held.items() if now - held.since >= _LONGEST)
        return [event for key in late for event in self.release(key, -NEVER)]
