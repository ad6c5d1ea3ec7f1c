"""Trying the receivers without a daemon."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from time import sleep

from msgspec.structs import replace

from monitor.config.alerts import Alertmanager, Receiver
from monitor.config.settings import Settings
from monitor.core.clock import to_datetime, wall_clock
from monitor.core.events import Event, incident_id
from monitor.notify.notification import Group, Notification, rank
from monitor.notify.receivers import make_sender

_SERIES = "monitor_test_alert"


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
