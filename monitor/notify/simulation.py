"""The receivers without a daemon: what they would get in event time, and a trial message to each."""

from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from time import sleep

from msgspec.structs import replace

from monitor.config.alerts import Alertmanager, Receiver
from monitor.config.settings import Settings
from monitor.core.clock import HOUR, SECOND, from_datetime, to_datetime, wall_clock
from monitor.core.delivery import Silence
from monitor.core.events import Event, incident_id
from monitor.core.problems import Telling
from monitor.notify.dispatch import Dispatcher
from monitor.notify.notification import Group, Notification, rank
from monitor.notify.outbox import Outbox
from monitor.notify.receivers import make_sender
from monitor.notify.state import Progress, State
from monitor.problems import Tracker, Update

_SERIES = "monitor_test_alert"


class Simulation:
    """Sends nothing. `counts` has each receiver's `problems`, `notifications` and `digested`."""

    def __init__(self, settings: Settings, tracker: Tracker, silences: list[Silence]) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.tellings: list[Telling] = []
        self._groups, self._problems = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        """By receiver: those that it has heard of."""
        self._looks = {from_datetime(time) for each in silences for time in (each.starts_at, each.ends_at)}
        """The times at which something may have become due."""
        self._state = State({}, settings, 0, tracker)
        self._state.silences = {silence.id: silence for silence in silences}
        self._dispatcher = Dispatcher(settings, self._state, 0)
        self._outboxes = self._dispatcher.outboxes.values()
        self._fits = {outbox: make_sender(outbox.receiver, settings).fit for outbox in self._outboxes}

    def run_until(self, time: int) -> None:
        """Call it before the tracker takes in what happened at that time."""
        while self._looks and (now := min(self._looks)) <= time:
            self._looks.remove(now)
            self._dispatcher.tick(Progress(now, True), now)
            for outbox in self._outboxes:
                self._deliver(outbox, now, hurry=False)
            self._state.discard()

    def apply(self, update: Update) -> None:
        self._dispatcher.apply([update], update.time)
        if not all(outbox.is_idle for outbox in self._outboxes):
            self._looks.add(update.time + 1)

    def finish(self, time: int) -> None:
        """Send what only waits for more of its group."""
        self.run_until(time)
        self._dispatcher.close_digests(time)
        for outbox in self._outboxes:
            self._deliver(outbox, time, hurry=True)

    def _deliver(self, outbox: Outbox, now: int, hurry: bool) -> None:
        while notification := outbox.take(now, self._fits[outbox], hurry):
            self._count(outbox.receiver.label, notification, now)
            outbox.delivered(notification, now)
        if not outbox.is_idle:
            soon = outbox.pace.gathering(now) or outbox.pace.resting(now)
            self._looks.add(now + SECOND if soon else max(now + SECOND, outbox.pace.state.hour_start + HOUR))

    def _count(self, receiver: str, notification: Notification, now: int) -> None:
        counts = self.counts[receiver]
        counts["notifications"] += 1
        counts["digested"] += len(notification.digest.problems) if notification.digest else 0
        for report in notification.reports:
            problem, is_new = report.problem, report.id not in self._groups[receiver]
            telling = Telling(
                at=to_datetime(now),
                receiver=receiver,
                problem=problem.id if problem else report.id,
                change="opened" if is_new else "ended" if report.over else "updated",
                severity=report.severity,
                title=report.title,
                suspects=problem.suspects if problem else [],
            )
            self.tellings += [telling] + [replace(telling, change="ended")] * (is_new and report.over)
            self._groups[receiver].add(report.id)
            self._problems[receiver].update([telling.problem] * is_new)
        counts["problems"] = len(self._problems[receiver])


def send_test_alert(settings: Settings) -> dict[str, str | None]:
    """Fire and resolve an alert at every receiver, whatever its routing. Gives each one's error."""
    receivers = settings.alerts.all_receivers()
    with ThreadPoolExecutor() as pool:
        errors = pool.map(lambda receiver: _test(receiver, settings), receivers)
        return {receiver.label: error for receiver, error in zip(receivers, errors, strict=True)}


def _test(receiver: Receiver, settings: Settings) -> str | None:
    now = wall_clock()
    at = to_datetime(now)
    event = Event(
        id=incident_id("anomaly", _SERIES, now),
        status="firing",
        kind="anomaly",
        series=_SERIES,
        name=_SERIES,
        labels={},
        at=at,
        starts_at=at,
        summary=f"{_SERIES} is a test from `monitor check`. Nothing is wrong.",
        url=settings.http.base_url,
    )
    firing = min((replace(event, severity=severity) for severity in receiver.takes), key=rank)
    resolved = replace(firing, status="resolved", ends_at=at, resolution="recovered")
    # Alertmanager would pass on nothing if the end followed at once.
    parts = [[firing, resolved]] if isinstance(receiver, Alertmanager) else [[firing], [resolved]]
    group = Group(firing.id, firing.id)
    group.join(firing)
    with closing(make_sender(receiver, settings)) as sender:
        for index, events in enumerate(parts):
            sleep(index * sender.spacing)
            report = group.report(events, None, group.state())
            if error := sender.attempt(sender.send, Notification(events, [report])):
                return error.cause
    return None
