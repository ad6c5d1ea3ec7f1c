"""Events, and the notifier's deciding parts on a clock that the test turns."""

from collections import defaultdict

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from monitor.config.load import parse_settings
from monitor.core.clock import MINUTE, SECOND, from_datetime, to_datetime, wall_clock
from monitor.core.events import Event, incident_id
from monitor.core.matcher import Matcher
from monitor.core.series import series_key
from monitor.core.sightings import JOINED, Sightings
from monitor.notify.dispatch import Dispatcher
from monitor.notify.notifier import Metrics
from monitor.notify.receivers import make_sender
from monitor.notify.receivers.sender import Undelivered
from monitor.notify.state import Progress, State

NOON = 1_750_075_200_000


def firing(host="a", at=None, name="cpu", labels=None, **fields):
    at = wall_clock() if at is None else at
    labels = {"host": str(host)} | (labels or {})
    key = series_key(name, labels)
    given = {
        "id": incident_id("anomaly", key, at),
        "kind": "anomaly",
        "summary": f"{key} spiked to 97; 20 to 40 was expected.",
        "value": 97.0,
        "score": 3.0,
    }
    moment = to_datetime(at)
    return Event(
        status="firing", series=key, name=name, labels=labels, at=moment, starts_at=moment, **given | fields
    )


def resolved(event, at=None, resolution="recovered"):
    moment = to_datetime(max(wall_clock(), from_datetime(event.at)) if at is None else at)
    summary = f"{event.series} is back to normal."
    return replace(
        event, status="resolved", at=moment, ends_at=moment, resolution=resolution, summary=summary
    )


def census(keys, clock=0):
    """A record of the log which says that these series have long been reporting."""
    return Sightings([(0, JOINED, key, 0) for key in keys], clock)


def receiver(kind="webhook", name="", **settings):
    """Settings for a receiver that is never connected to."""
    extra = {"routing_key": "key"} if kind == "pagerduty" else {}
    return {"type": kind, "name": name, "url": f"http://127.0.0.1:9/{name}"} | extra | settings


def settings_of(*receivers, limit=100_000, **alerts):
    return parse_settings(
        {"alerts": {"receivers": receivers, **alerts}, "limits": {"undelivered_alerts": limit}}
    )


class MemoryLedger:
    """`room`, if set, is how many more writes it takes before it fails."""

    def __init__(self):
        self.events, self.stored, self.room, self.writes = [], {}, None, 0

    def events_after(self, offset, limit):
        return list(enumerate(self.events[offset + 1 : offset + 1 + limit], offset + 1))

    def blobs(self):
        return dict(self.stored)

    def put_blobs(self, changes):
        self.writes += 1
        if self.room is not None:
            if self.room == 0:
                raise OSError("No space left on device")
            self.room -= 1
        for name, blob in changes.items():
            if blob is None:
                self.stored.pop(name, None)
            else:
                self.stored[name] = blob


class Desk:
    """Plays the threads' parts by hand. `got[name]` lists a receiver's notifications; `down` ones fail."""

    def __init__(self, *receivers, live=(), **options):
        self.settings = settings_of(*receivers, **options)
        self.ledger = MemoryLedger()
        self.now, self.got, self.down, self.progress = NOON, defaultdict(list), set(), Progress()
        self.restart()
        if live:
            self.log(census(live))

    def restart(self, *receivers):
        """As after a crash: only what was saved remains."""
        self.settings = settings_of(*receivers) if receivers else self.settings
        self.state = State(self.ledger.blobs(), self.settings, self.now)
        self.dispatcher, self.registry = Dispatcher(self.settings, self.state, self.now), CollectorRegistry()
        self.registry.register(Metrics(self.dispatcher))
        self.log()

    def save(self):
        if changes := self.state.changes():
            self.ledger.put_blobs(changes)

    def reload(self, *receivers):
        self.settings = settings_of(*receivers)
        self.dispatcher.configure(self.settings, self.now)

    def log(self, *events):
        self.ledger.events += events
        self.dispatcher.admit(self.ledger.events[self.state.head.cursor + 1 :], self.now, hurry=True)
        self.state.advance(len(self.ledger.events) - 1)

    def fire(self, host="a", ago=0, **fields):
        event = firing(host, self.now - ago, **fields)
        self.log(event)
        return event

    def resolve(self, *events, ago=0, resolution="recovered"):
        self.log(*(resolved(event, self.now - ago, resolution) for event in events))

    def silence(self, matcher, duration=10 * MINUTE, starts_at=None):
        silence = self.dispatcher.silences.add(Matcher(matcher), duration, "", starts_at, self.now, None)
        self.dispatcher.review(self.now)
        return silence

    def unsilence(self, silence):
        assert self.dispatcher.silences.remove(silence.id)
        self.dispatcher.review(self.now)

    def outboxes(self):
        return [*self.dispatcher.outboxes.values(), *self.dispatcher.retired]

    def take(self, outbox):
        return outbox.take(self.now, make_sender(outbox.receiver, self.settings).fit)

    def run(self, duration=10 * SECOND, step=SECOND):
        for _ in range(duration // step):
            self.now += step
            self.dispatcher.tick(self.progress, self.now)
            for outbox in self.outboxes():
                while notification := self.take(outbox):
                    if outbox.receiver.label in self.down:
                        outbox.failed(notification, Undelivered("it is down"), self.now)
                        break
                    self.got[outbox.receiver.label].append(notification)
                    outbox.delivered(notification, self.now)
            self.save()

    def events(self, name="webhook"):
        return [event for notification in self.got[name] for event in notification.events]

    def heard(self, name="webhook"):
        """Like `["+a", "-a"]`: the host of each firing and resolved event."""
        return [("+" if e.status == "firing" else "-") + e.labels["host"] for e in self.events(name)]

    def metric(self, name, **labels):
        return self.registry.get_sample_value(name, labels)

    def remembered(self):
        return [name for name in self.ledger.stored if "/incident" in name]

    def fate(self, id):
        """By receiver, what the log says of an alert or a series."""
        return self.dispatcher.log.outcomes([id])[id]
