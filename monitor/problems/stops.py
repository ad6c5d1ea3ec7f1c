"""Series that stop: which were replaced, which will not be missed, and which are an outage."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.clock import HOUR, MINUTE, NEVER, SECOND, format_duration, to_datetime
from monitor.core.events import ENDINGS, Event, Resolution, incident_id
from monitor.core.series import series_key, split_key
from monitor.problems import timetable
from monitor.problems.census import Census
from monitor.problems.labels import EVERYWHERE, HOSTS, PATH, SERVICES, SITES, Label, host_of, labels_of
from monitor.problems.records import Alert
from monitor.problems.tables import Table

GATHER = 30 * SECOND
"""Series that stop together fall silent a little apart, since they are scraped apart."""
_RECENT = 10 * MINUTE
"""A stop that did not matter alone still counts towards a larger one for this long."""
_OVERLAP = {False: 15 * MINUTE, True: HOUR}
"""A successor may start this long before the series that it replaces stops, by whether that is a pod's."""
_YOUNGER = 2 * MINUTE
_ESTABLISHED = {False: 10 * MINUTE, True: 30 * MINUTE}
"""How long a series must have lived to be missed, by whether it is a pod's."""


class Life(msgspec.Struct, array_like=True, gc=False):
    first: int
    counted: bool = True
    """It reports, or its stop is recent or has an open alert."""
    stopped: int | None = None
    """The time of its last point, while it is silent."""
    habit: int = NEVER
    """When it last stopped for hours and then came back."""
    returns: list[int] = []
    """When it did come back, in the last week."""


class Stop(msgspec.Struct, array_like=True, gc=False):
    noticed: int
    last: int
    troubled: bool = False
    """It had an open alert."""
    judged: bool = False
    overdue: bool = False
    """It stopped by habit, and has not come back as it usually does."""


class Stops:
    """Keeps the census, since it knows when a series no longer counts."""

    def __init__(self, settings: Settings, blobs: Mapping[str, bytes]) -> None:
        self.lives = Table("series", Life, blobs)
        self.recent = Table("stops", Stop, blobs)
        self.newcomers = Table("newcomers", int, blobs)
        """Series that began lately and have replaced none, with their first times."""
        self.away = Table("away", int, blobs)
        """Series that have stopped by habit, and when each is overdue."""
        self.replaced = Table("replaced", tuple[int, int], blobs)
        """By host: when one of its series last had a successor, and how many lately had."""
        self.census = Census()
        for key, life in self.lives.items():
            if life.counted:
                self.census.change(key, 1)
        self.silent: Mapping[str, Alert] = {}
        """The open `no_data` alerts, by series."""
        self._youngest = max(self.newcomers.values(), default=NEVER)
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        self.settings = settings
        self._roles: dict[str, dict[str, int]] | None = None
        self._missed: dict[str, list[str]] | None = None
        """By role: the newcomers, and the series with open alerts. Both are made when first needed."""

    def policy(self, key: str) -> Policy:
        return self.settings.policies.of(*split_key(key))

    def joined(self, key: str, first: int, now: int) -> bool:
        """True if the series is new."""
        life = self.lives.get(key)
        if life is None:
            self.lives.put(key, Life(first))
            self.census.change(key, 1)
            if now - first <= _OVERLAP[True]:
                self.newcomers.put(key, first)
                self._youngest = max(self._youngest, first)
                if self._roles is not None:
                    for role in self.roles(key):
                        self._roles[role][key] = first
        elif life.stopped is not None:
            if now - life.stopped >= timetable.A_NIGHT:
                life.habit = life.stopped
                life.returns = [*(time for time in life.returns if now - time < timetable.KEPT), now]
            self.away.drop(key)
            life.stopped = None
            self.recent.drop(key)
            self._count(key, True)
        return life is None

    def stopped(self, key: str, last: int, now: int) -> None:
        if key not in self.lives:
            self.lives.put(key, Life(last, counted=False))
        self.lives[key].stopped = last
        self._count(key, True)
        self.recent.put(key, Stop(now, last))

    def left(self, key: str) -> None:
        """One that was missed is remembered a while, in case it keeps office hours."""
        if life := self.lives.get(key):
            self.recent.drop(key)
            self.away.drop(key)
            self._count(key, False)
            if life.stopped is None or (key not in self.silent and life.habit == NEVER):
                self.lives.drop(key)

    def ended(self, key: str) -> None:
        """Its `no_data` alert is over."""
        self._missed = None
        if key in self.lives and self.lives[key].stopped is not None:
            self._retire(key)

    def is_unruled(self, no_data: Event) -> bool:
        """Whether the engine raised this only because an incident was open, which is judged here instead."""
        return bool(self.lives) and not self.settings.policies.of(no_data.name, no_data.labels).no_data

    def roles(self, key: str) -> list[str]:
        """What a series may have in common with the one that would replace it.

        That is all but its host and what deploys change. If it has neither, any one label may be a host's
        under another name.
        """
        name, labels = split_key(key)
        changing = self.settings.policies.of(name, labels).ephemeral_labels or ()
        lasting = {k: v for k, v in labels.items() if k not in HOSTS and k not in changing}
        unknown = [k for k in labels if k not in SERVICES and k not in SITES and lasting == labels]
        return [series_key(name, lasting | {k: "*"}) for k in unknown] or [series_key(name, lasting)]

    def has_newcomer(self, key: str) -> bool:
        """Whether any series at all is young enough to replace this one."""
        return bool(self.newcomers) and self._youngest >= self.lives[key].first + _YOUNGER

    def successor(self, key: str, last: int) -> str | None:
        """The newest series in the same role that has replaced no other."""
        if not self.has_newcomer(key):
            return None
        if self._roles is None:
            self._roles = defaultdict(dict)
            for newcomer, first in sorted(self.newcomers.items(), key=lambda item: item[::-1]):
                for role in self.roles(newcomer):
                    self._roles[role][newcomer] = first
        overlap = _OVERLAP[is_passing(self.policy(key), split_key(key)[1])]
        for role in self.roles(key):
            for peer, first in reversed(self._roles.get(role, {}).items()):
                if first < max(last - overlap, self.lives[key].first + _YOUNGER):
                    break
                if self.lives[peer].stopped is None:
                    return peer
        return None

    def predecessor(self, newcomer: str) -> Alert | None:
        """The open alert of a series that this one replaces, if no rule asked for that alert."""
        if self._missed is None:
            self._missed = defaultdict(list)
            for key in sorted(self.silent, reverse=True):
                for role in () if self.policy(key).no_data else self.roles(key):
                    self._missed[role].append(key)
        if missed := next(filter(None, map(self._missed.get, self.roles(newcomer))), None):
            self._claim(newcomer)
            key = missed[-1]
            for role in self.roles(key):
                self._missed[role].remove(key)
            return self.silent.get(key)
        return None

    def _claim(self, newcomer: str) -> None:
        if self.newcomers.drop(newcomer) is not None and self._roles is not None:
            for role in self.roles(newcomer):
                self._roles[role].pop(newcomer, None)

    def _retire(self, key: str) -> None:
        self.recent.drop(key)
        self._count(key, key in self.silent)

    def judge(self, now: int) -> dict[str, tuple[Stop, bool]]:
        """The stops that need an alert, and whether each is part of an outage."""
        unexplained: dict[str, tuple[frozenset[Label], bool]] = {}
        for key, stop in sorted(self.recent.items()):
            policy, life = self.policy(key), self.lives[key]
            labels = labels_of(key)
            passing = is_passing(policy, dict(labels))
            if stop.judged and now - stop.noticed > _RECENT:
                self._retire(key)
            elif policy.no_data or key in self.silent:  # it has an alert already
                unexplained[key] = labels, passing
            elif policy.no_data == 0 or self._is_replaced(key, stop):
                self._retire(key)
            elif timetable.is_habit(life.habit, stop.last) and not stop.overdue:
                self._retire(key)
                if due := timetable.overdue_at(life.returns, now, policy):
                    self.away.put(key, due)
            elif stop.troubled or stop.last - life.first >= _ESTABLISHED[passing]:
                unexplained[key] = labels, passing
            else:
                self._retire(key)
        hosts = {key: _host(key) for key in unexplained if key not in self.silent} if self.replaced else {}
        left = Counter(hosts.values())
        for key, host in hosts.items():  # a successor makes an error's series only when it must
            if 2 * self.replaced.get(host, (0, 0))[1] >= left[host] and not self.policy(key).no_data:
                del unexplained[key]
                self._retire(key)
        gone, missed, self._missed = self._gone(unexplained), {}, None
        for key, (labels, _) in unexplained.items():
            stop, outage = self.recent[key], EVERYWHERE in gone or not gone.isdisjoint(labels)
            if outage or (stop.troubled and not stop.judged):
                missed[key] = stop, outage
            stop.judged = True
            self.recent.dirty.add(key)
        return missed

    def tidy(self, now: int) -> bool:
        """True if there are stops to judge."""
        for key in (overdue := [key for key, due in self.away.items() if due <= now]):
            self.away.drop(key)
            self.stopped(key, self.lives[key].stopped or now, now)
            self.recent[key].overdue = True
        for key in [key for key, stop in self.recent.items() if stop.judged and now - stop.noticed > _RECENT]:
            self._retire(key)
        for key in [key for key, first in self.newcomers.items() if now - first > 2 * _OVERLAP[True]]:
            self._claim(key)
        for host in [host for host, (time, _) in self.replaced.items() if now - time > _OVERLAP[True]]:
            self.replaced.drop(host)
        if not self.newcomers:
            self._roles = None
        return bool(overdue)

    def forget_old(self, now: int) -> None:
        for key, life in list(self.lives.items()):
            if not life.counted and now - (life.stopped or NEVER) > timetable.KEPT:
                self.away.drop(key)
                self.lives.drop(key)

    def _count(self, key: str, counted: bool) -> None:
        life = self.lives[key]
        if life.counted != counted:
            life.counted = counted
            self.census.change(key, 1 if counted else -1)
        if not counted:
            self._claim(key)
        self.lives.dirty.add(key)

    def _is_replaced(self, key: str, stop: Stop) -> bool:
        if successor := self.successor(key, stop.last):
            self._claim(successor)
            if host := _host(key):
                self.replaced.put(host, (stop.noticed, self.replaced.get(host, (0, 0))[1] + 1))
        return successor is not None

    def _gone(self, stopped: Mapping[str, tuple[frozenset[Label], bool]]) -> set[Label]:
        """The labels whose series have stopped in numbers that make an outage."""
        counts = Counter(label for labels, _ in stopped.values() for label in (EVERYWHERE, *labels))
        pods = {label for labels, passing in stopped.values() if passing for label in labels}
        own = {host_of(labels) for labels, passing in stopped.values() if not passing}
        hosted = {label for labels, _ in stopped.values() if host_of(labels) for label in labels}
        gone = set()
        for label, count in counts.items():
            share = count / max(count, self.census.count(label))
            if label is EVERYWHERE:
                matters = count >= 10 and share >= 0.25
            elif label[0] in HOSTS:  # an autoscaler removes pods all day
                matters = count >= 2 and share >= 0.8 and label in own
            elif label[0] in SERVICES or label[0] in SITES:
                matters = count >= 3 and share >= (0.9 if label in pods else 0.5)
            elif label[0] == PATH or label not in hosted:  # it may be a host, under a name of the user's
                matters = count >= 3 and share == 1 and self.census.metrics(label) >= 3
            else:
                matters = False
            if matters:
                gone.add(label)
        return gone


def _host(key: str) -> str:
    return "=".join(host_of(labels_of(key)) or ())


def is_passing(policy: Policy, labels: Mapping[str, str]) -> bool:
    """Whether the series is a pod's, or another thing's that deploys replace."""
    return any(label in labels for label in policy.ephemeral_labels or ())


def no_data_fired(key: str, stop: Stop, stops: Stops) -> Event:
    summary = f"No data: {key} has sent nothing for {format_duration(round(stop.noticed - stop.last, -3))}."
    return _no_data(key, stop.last, stop.noticed - 1, stops, status="firing", summary=summary)


def no_data_ended(
    alert: Alert, at: int, how: Resolution, stops: Stops, successor: str | None = None
) -> Event:
    lasted = format_duration(round(at - alert.starts_at, -3))
    story = f"is replaced by {successor} after {lasted}" if successor else ENDINGS[how].format(lasted)
    ending = {"resolution": how, "ends_at": to_datetime(at), "summary": f"{alert.series} {story}."}
    return _no_data(alert.series, alert.starts_at, at, stops, status="resolved", **ending)


def _no_data(key: str, starts_at: int, at: int, stops: Stops, **fields: Any) -> Event:
    name, labels = split_key(key)
    policy = stops.settings.policies.of(name, labels)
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
        role=stops.settings.policies.meaning(name, labels).role,
        **fields,
    )
