"""Series that stop. A stop matters if nothing explains it, and most of a host, service or site shares it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC
from typing import Any

import msgspec

from monitor.config.policies import Policies
from monitor.config.rules import Policy
from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, SECOND, WEEK, format_duration, to_datetime
from monitor.core.events import ENDINGS, Event, Resolution, incident_id
from monitor.core.series import series_key, split_key
from monitor.problems.labels import EVERYWHERE, HOSTS, SERVICES, SITES, Label, host_of, is_thing, labels_of
from monitor.problems.records import Life
from monitor.problems.register import Register
from monitor.problems.tables import Tables

_OVERLAP = {False: 15 * MINUTE, True: HOUR}
"""A successor may start this long before the series that it replaces stops, by whether that is a pod's."""
_YOUNGER = 2 * MINUTE
_FALLING, _SUCCEEDED = 30 * SECOND, 2 * MINUTE
"""How long a pod must go on reporting: after any fall, and after any anomaly once a successor is there."""
_LONGEST = 20 * MINUTE
_RECENT = 10 * MINUTE
"""A stop that did not matter alone still counts towards a larger one for this long."""
_ESTABLISHED = {False: 10 * MINUTE, True: 30 * MINUTE}
"""How long a series must have lived to be missed, by whether it is a pod's."""
_A_NIGHT, _SAME_TIME, _KEPT = 4 * HOUR, 30 * MINUTE, 8 * DAY


class _Held(msgspec.Struct):
    event: Event
    since: int
    until: int


class Successors:
    """Series that take the place of others, as in a deploy. Those may then fade and stop in peace."""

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


class Stop(msgspec.Struct, array_like=True, gc=False):
    noticed: int
    last: int
    troubled: bool = False
    """It had an open alert."""
    judged: bool = False
    replaced: bool = False


class Stops:
    """Keeps the census, since it knows when a series no longer counts."""

    def __init__(self, tables: Tables, register: Register) -> None:
        self.lives, self.recent = tables.open("series", Life), tables.open("stops", Stop)
        self.away = tables.open("away", int)
        """Series that have stopped by habit, and when each is overdue."""
        self.successors = Successors(tables, self.lives)
        self._census, self._silent = register.census, register.silent
        for key in (key for key, life in self.lives.items() if life.counted):
            self._census.change(key, 1)

    @property
    def is_pending(self) -> bool:
        """Whether time alone may change something."""
        return bool(self.recent or self.away or self.successors.newcomers or self.successors.held)

    def reconfigure(self, policies: Policies) -> None:
        self._policies = policies
        self.successors.reconfigure(policies)

    def joined(self, key: str, first: int, now: int) -> list[Event]:
        if key not in self.lives:
            self.lives[key] = Life(first, counted=False)
            self.successors.begin(key, first, now)
        life = self.lives[key]
        if life.stopped is not None and now - life.stopped >= _A_NIGHT:
            life.habit = life.stopped
            life.returns = [*(time for time in life.returns if now - time < _KEPT), now]
        life.stopped = None
        self._settle(key, True)
        return self._end(key, now, "recovered")

    def stopped(self, key: str, last: int, now: int) -> None:
        self.lives.setdefault(key, Life(last, counted=False)).stopped = last
        self._settle(key, True)
        self.successors.claim(key)
        self.recent.put(key, Stop(now, last))

    def left(self, key: str, time: int, how: Resolution) -> list[Event]:
        """One that was missed is remembered a while, in case it keeps office hours."""
        if life := self.lives.get(key):
            self._settle(key, False)
            self.successors.claim(key)
            if life.stopped is None or (key not in self._silent and life.habit == NEVER):
                self.lives.drop(key)
        return self._end(key, time, how)

    def ended(self, event: Event) -> bool:
        """An alert is over. True if that is only because its series stopped, which is yet to be judged."""
        key = event.series
        if event.kind == "no_data" and key in self.lives and self.lives[key].stopped is not None:
            self._settle(key, False)
        elif event.resolution == "data_stopped" and key in self.recent:
            self.recent[key].troubled = True
            self.recent.dirty.add(key)
            return True
        return False

    def is_judged_here(self, event: Event) -> bool:
        """Whether it is a `no_data` that the engine raised only because an incident was open."""
        is_known = event.series in self.recent if event.status == "firing" else bool(self.lives)
        return event.kind == "no_data" and is_known and not self._policy(event.series).no_data

    def judge(self, now: int) -> tuple[list[Event], set[str]]:
        """The `no_data` events that are due, and the series that are part of an outage."""
        self.tidy(now)
        events = []
        for key, alert in sorted(self._silent.items()) if self.successors.newcomers else ():
            if not self._policy(key).no_data and (successor := self.successors.replace(key, alert.starts_at)):
                events += self._end(key, now, "recovered", successor)
        unexplained = [key for key in sorted(self.recent) if not self._is_explained(key, now)]
        replaced = Counter(host_of(labels_of(key)) for key, stop in self.recent.items() if stop.replaced)
        left = Counter(hosts := [host_of(labels_of(key)) for key in unexplained])
        for key, host in zip(unexplained, hosts, strict=True):  # a successor makes a series only when it must
            if host and 2 * replaced[host] >= left[host] and not self._has_alert(key):
                self._settle(key, False)
        unexplained = [key for key in unexplained if key in self.recent]
        gone = self._gone(unexplained)
        outage = {key for key in unexplained if EVERYWHERE in gone or not gone.isdisjoint(labels_of(key))}
        for key in unexplained:
            stop = self.recent[key]
            if key not in self._silent and (key in outage or (stop.troubled and not stop.judged)):
                silence = format_duration(round(stop.noticed - stop.last, -3))
                summary = f"No data: {key} has sent nothing for {silence}."
                events.append(self._event(key, stop.last, stop.noticed - 1, status="firing", summary=summary))
            stop.judged = True
            self.recent.dirty.add(key)
        return events, outage

    def tidy(self, now: int) -> bool:
        """True if there are new stops to judge."""
        for key in (overdue := [key for key, due in self.away.items() if due <= now]):
            self.lives[key].habit = NEVER
            self.stopped(key, self.lives[key].stopped or now, now)
        for key, stop in list(self.recent.items()):
            if stop.judged and now - stop.noticed > (HOUR if stop.replaced else _RECENT):
                self._settle(key, key in self._silent)
        return bool(overdue)

    def forget_old(self, now: int) -> None:
        for key, life in list(self.lives.items()):
            if not life.counted and now - (life.stopped or NEVER) > _KEPT:
                self.away.drop(key)
                self.lives.drop(key)

    def _policy(self, key: str) -> Policy:
        return self._policies.of(*split_key(key))

    def _has_alert(self, key: str) -> bool:
        return key in self._silent or bool(self._policy(key).no_data)

    def _settle(self, key: str, counted: bool) -> None:
        """Nothing more is to be decided about a series."""
        life = self.lives[key]
        if life.counted != counted:
            life.counted = counted
            self._census.change(key, 1 if counted else -1)
        self.lives.dirty.add(key)
        self.recent.drop(key)
        self.away.drop(key)

    def _is_explained(self, key: str, now: int) -> bool:
        """By a rule, a successor, the series' own timetable or its youth. It then no longer counts."""
        stop, life, policy = self.recent[key], self.lives[key], self._policy(key)
        if stop.replaced or self._has_alert(key):
            return stop.replaced
        is_replaced, is_habit = self.successors.replace(key, stop.last), _is_habit(life.habit, stop.last)
        established = life.first + _ESTABLISHED[self.successors.is_passing(key)]
        is_young = stop.last < established and not stop.troubled
        if is_explained := bool(policy.no_data == 0 or is_replaced or is_habit or is_young):
            self._settle(key, False)
        if is_replaced:
            self.recent.put(key, Stop(stop.noticed, stop.last, judged=True, replaced=True))
        elif is_habit and policy.no_data != 0 and (due := _due_back(life.returns, now, policy)):
            self.away.put(key, due + _SAME_TIME)
        return is_explained

    def _gone(self, stopped: list[str]) -> set[Label]:
        """The labels whose series have stopped in numbers that make an outage."""
        counts, pods, hosted, hosts = Counter[Label](), set[Label](), set[Label](), set[Label | None]()
        for key in stopped:
            labels, is_passing = labels_of(key), self.successors.is_passing(key)
            counts.update([EVERYWHERE, *labels])
            pods.update(labels if is_passing else ())
            hosted.update(labels if host_of(labels) else ())
            hosts.add(None if is_passing else host_of(labels))

        def is_gone(label: Label, count: int) -> bool:
            share = count / max(count, self._census.count(label))
            if label is EVERYWHERE:
                return count >= 10 and share >= 0.25
            if label[0] in HOSTS:  # an autoscaler removes pods all day
                return count >= 2 and share >= 0.8 and label in hosts
            if is_thing(label[0]):
                return count >= 3 and share >= (0.9 if label in pods else 0.5)
            return label not in hosted and share == 1 and self._census.metrics(label) >= 3  # perhaps a host

        return {label for label, count in counts.items() if is_gone(label, count)}

    def _end(self, key: str, at: int, how: Resolution, successor: str | None = None) -> list[Event]:
        """The end of a series' `no_data` alert, if it has one."""
        if not (alert := self._silent.get(key)):
            return []
        lasted = format_duration(round(at - alert.starts_at, -3))
        story = f"is replaced by {successor} after {lasted}" if successor else ENDINGS[how].format(lasted)
        ending = {"resolution": how, "ends_at": to_datetime(at), "summary": f"{key} {story}."}
        return [self._event(key, alert.starts_at, at, status="resolved", **ending)]

    def _event(self, key: str, starts_at: int, at: int, **fields: Any) -> Event:
        name, labels = split_key(key)
        policy = self._policies.of(name, labels)
        return Event(
            id=incident_id("no_data", key, starts_at),
            kind="no_data",
            series=key,
            name=name,
            labels=labels,
            at=to_datetime(at),
            starts_at=to_datetime(starts_at),
            severity=policy.severity or "warning",
            runbook=policy.runbook,
            role=self._policies.meaning(name, labels).role,
            **fields,
        )


def _is_habit(earlier: int, time: int) -> bool:
    """Whether they are at about the same time of day, in one week."""
    return time - earlier < _KEPT and (time - earlier + _SAME_TIME) % DAY <= 2 * _SAME_TIME


def _due_back(returns: list[int], now: int, policy: Policy) -> int | None:
    """As it came back a week before or, in its first week, on the next weekday."""
    zone = policy.timezone or UTC
    if len(returns) < 2 or not _is_habit(*returns[-2:]):
        return None
    weekly = [time + WEEK for time in returns if time + WEEK > now]
    daily = [time for time in range(returns[-1], now + 4 * DAY, DAY) if time > now]
    daily = [time for time in daily if to_datetime(time).astimezone(zone).weekday() < 5]
    due = weekly[0] if weekly and now - returns[0] > 6 * DAY else daily[0]
    spans = (span for window in policy.calendar or () for span in window.spans_near(due, zone))
    return None if any(start <= due < end for start, end in spans) else due
