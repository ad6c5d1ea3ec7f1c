"""Engine results made by hand, and a server around them."""

import inspect
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import get_type_hints

import httpx
import numpy as np
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.load import parse_settings
from monitor.core.clock import SECOND, to_datetime
from monitor.core.delivery import Silence
from monitor.core.events import Event, incident_id
from monitor.core.matcher import Matcher
from monitor.core.problems import Member, Problem
from monitor.core.scores import SCORE, Result, State
from monitor.core.series import series_key, split_key
from monitor.daemon import calls
from monitor.metrics import trace
from monitor.metrics.exposition import Exposition
from monitor.metrics.live import LiveState
from monitor.web.archive import Archive
from monitor.web.backend import Backend, Health
from monitor.web.recorder import Recorder
from monitor.web.server import Server

NOW = 1_800_000_000_000
MARKUP = '</script><img src=x onerror="window.ran=1"><!--'
HOSTILE_KEYS = [
    series_key(MARKUP, {MARKUP: MARKUP}),
    series_key('cpu"} 1\nforged_metric{a="', {"path": 'C:\\dir\\"x"\nforged_metric 1', "größe": "日本 ✓"}),
    series_key("a b&series=c#d+e%20", {"__proto__": "$script ${x}", "constructor": "\u2028\r\t"}),
]
SEARCHED = [
    *HOSTILE_KEYS,
    "cpu",
    'cpu{host="web-1",zone="a"}',
    'cpu{host="web-10"}',
    'cpu.idle{host="web 1",note="host=\\"web-1\\""}',
    'disk{host="web-1"}',
]
MATCHERS = [
    'cpu{host="web-1"}',
    "{host=web-1}",
    "cpu*",
    "*.idle",
    'cpu{host!="web-1"}',
    '{host=~"web.1", zone!~"a|b"}',
    "{host='web 1'}",
    '{zone=""}',
    '{__name__=~"cpu|disk"}',
    '{"größe"="日本 ✓"}',
    '{__proto__=~".+"}',
    '{host=~"web-10?"}',
    '{host=~"db|web-10"}',
]


def scored(keys, time=NOW, score=0.2, value=10.0, **columns):
    """One row for each key, or, given one key, for each time."""
    keys = [keys] if isinstance(keys, str) else list(keys)
    rows = np.zeros(max(len(keys), np.size(time)), SCORE)
    rows["series"] = np.arange(len(rows)) % len(keys)
    state = np.where(np.asarray(score) > 1, State.ANOMALOUS, State.NORMAL)
    usual = {"expected": 10, "lower": 8, "upper": 12, "lof": 1.25, "iforest": 0.5, "state": state}
    for name, column in (usual | columns | {"time": time, "score": score, "value": value}).items():
        rows[name] = column
    return Result(keys, rows)


def event(key, status="firing", kind="anomaly", start=NOW, at=None, **fields):
    name, labels = split_key(key)
    at = to_datetime(start if at is None else at)
    ending = {"ends_at": at, "resolution": "recovered"} if status == "resolved" else {}
    fields.setdefault("problem", "outage" if kind == "no_data" else None)  # as the leader raises it
    return Event(
        id=incident_id(kind, key, start),
        status=status,
        kind=kind,
        series=key,
        name=name,
        labels=labels,
        at=at,
        starts_at=to_datetime(start),
        **{"summary": f"{name} is far above its usual range.", **ending, **fields},
    )


def problem(id, severity, *events):
    members = [
        Member(id=e.id, kind=e.kind, series=e.series, summary="", starts_at=e.starts_at) for e in events
    ]
    fields = {"title": id, "status": "resolved", "scope": {}, "firing": 0, "starts_at": to_datetime(NOW)}
    return Problem(id=id, severity=severity, size=len(members), members=members, **fields)


@dataclass
class Alerting:
    """Stands where the notifier does."""

    active: list = field(default_factory=list)
    record: list = field(default_factory=list)
    known: list = field(default_factory=list)
    standing: dict = field(default_factory=dict)

    def silence(self, matcher, duration, comment, starts_at=None):
        times = {"starts_at": to_datetime(0), "ends_at": to_datetime(NOW + duration)}
        self.active.append(Silence(id=str(len(self.active)), matcher=str(matcher), comment=comment, **times))
        return self.active[-1]

    def unsilence(self, silence_id):
        before, self.active = self.active, [s for s in self.active if s.id != silence_id]
        return before != self.active

    def silences(self):
        return self.active

    def notices(self, about=()):
        return self.record

    def failing(self):
        return {}

    def problems(self):
        return self.known

    def standings(self, alerts):
        return {id: self.standing[id] for id in alerts if id in self.standing}


def alone(function):
    """The only replica answers, but by way of the bytes that replicas exchange."""

    def call(*arguments):
        kinds = [each.annotation for each in inspect.signature(function).parameters.values()]
        answer = function(*map(calls._unpack, map(calls._pack, arguments), kinds))
        return [calls._unpack(calls._pack(answer), get_type_hints(function)["return"])], True

    return call


class Site:
    """The live state on a clock that the test moves, with all that a server needs."""

    def __init__(self, archive=None, **settings):
        settings["http"] = {"listen": "127.0.0.1:0"} | settings.get("http", {})
        self.settings = parse_settings(settings)
        self.now = NOW
        self.live = LiveState(self.settings, lambda: self.now / SECOND)
        self.registry = CollectorRegistry()
        self.exposition = Exposition(self.settings, self.live, self.registry)
        self.health = Health(live=True, ready=True)
        self.alerting = Alerting()
        self.models = {}
        room = self.settings.state.chart_megabytes
        self.recorder = Recorder(self.live, Archive(archive, room), self.models.get)
        self.relearned = []
        hooks = lambda: self.health, self.models.get, alone, {"POST relearn": self._relearn}
        self.backend = Backend(self.settings, self.live, self.recorder, self.alerting, *hooks)

    def update(self, result):
        self.recorder.add(result)
        self.live.update(result)

    def recent(self, key):
        return trace.unpack(self.live.samples(key))

    def _relearn(self, matcher: Matcher):
        self.relearned.append(matcher)
        return {"relearned": 3}

    def samples(self, name):
        families = text_string_to_metric_families(self.exposition.render().decode())
        return [sample for family in families for sample in family.samples if sample.name == name]

    def values(self, name, by="metric"):
        return {sample.labels.get(by): sample.value for sample in self.samples(name)}

    @contextmanager
    def serving(self):
        self.server = Server(self.backend, self.registry)
        self.url = f"http://{self.server.address}"
        self.server.start()
        try:
            with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            self.server.stop()
