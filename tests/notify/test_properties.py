"""Random incidents through random outages, crashes, silences and reloads."""

import random
from collections import defaultdict
from contextlib import suppress

import pytest

from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.notify.receivers.sender import Rejected, Undelivered
from tests.notify.rig import Desk, receiver

HOSTS = range(8)


def receivers(rng, rerouted):
    match = f'{{host=~"[{rng.randrange(4)}-7]"}}' if rerouted else "*"
    return [receiver(max_alerts=3), receiver("pagerduty", match=match, hourly_cap=4, severities=["warning"])]


def simulate(seed, disturbances):
    """Returns the desk, with everything ended and drained. `got` includes unacknowledged arrivals."""
    rng = random.Random(seed)
    desk, firing, flying = Desk(*receivers(rng, False)), {}, {}

    def land(outbox, notification):
        outcome = rng.choice(["sent", "sent", *sorted({"lost", "unheard", "rejected"} & disturbances)])
        if outcome in ("sent", "unheard"):
            desk.got[outbox.receiver.label].append(notification)
        if outcome == "sent":
            return outbox.delivered(notification, desk.now)
        kind = Rejected if outcome == "rejected" else Undelivered
        outbox.failed(notification, kind(outcome, perhaps_arrived=outcome == "unheard"), desk.now)

    for _ in range(150):
        desk.now += rng.choice([1, SECOND, 3 * SECOND, MINUTE])
        for host in rng.sample(HOSTS, rng.choice([0, 0, 1, 1, 4])):
            if host in firing:
                desk.resolve(firing.pop(host))
            else:
                firing[host] = desk.fire(host)
        trouble = rng.choice([*sorted(disturbances), *[None] * 15])
        if trouble == "silence":
            desk.silence(f'{{host=~"[0-{rng.choice(HOSTS)}]"}}', rng.choice([2 * SECOND, 3 * MINUTE]))
        elif trouble == "reload":
            desk.reload(*receivers(rng, True))
        elif trouble == "crash":
            desk.ledger.room = rng.randrange(2)
            with suppress(OSError):
                desk.save()
            desk.ledger.room = None
            for outbox, notification in flying.items():
                desk.got[outbox.receiver.label] += [notification] * rng.randrange(2)
            flying.clear()
            desk.restart()
        desk.dispatcher.tick(desk.progress, desk.now)
        for outbox in desk.outboxes():
            if outbox in flying:
                land(outbox, flying.pop(outbox))
            elif notification := desk.take(outbox):
                desk.save()
                flying[outbox] = notification
    for outbox, notification in flying.items():
        land(outbox, notification)
    desk.resolve(*firing.values())
    desk.dispatcher.configure(desk.settings, desk.now)  # what PagerDuty rejected waits for a reload
    desk.run(2 * HOUR, 10 * MINUTE)
    return desk


def stories(events):
    by_incident = defaultdict(list)
    for event in events:
        by_incident[event.id].append(event.status)
    return by_incident


def check_the_log_is_true(desk):
    """Without crashes and lost answers, the log says `sent` of exactly what arrived."""
    for name in ("webhook", "pagerduty"):
        sent = (each for each in desk.got[name] if not each.is_update)
        arrived = {event.id for notification in sent for event in notification.firing}
        fates = {id: desk.fate(id)[name] for id in stories(desk.ledger.events)}
        assert {id for id, fate in fates.items() if fate == "sent"} == arrived
        assert set(fates.values()) <= {"sent", "joined", "silenced", "unrouted"}


def check_nothing_is_left(desk):
    assert desk.remembered() == []
    assert [(len(outbox.queue), outbox.incidents) for outbox in desk.outboxes()] == [(0, {})] * 2
    for name in ("webhook", "pagerduty"):
        assert all(story[-1] == "resolved" for story in stories(desk.events(name)).values())
    page_is_open = {group.id: group.firing > 0 for sent in desk.got["pagerduty"] for group in sent.reports}
    assert not any(page_is_open.values())


@pytest.mark.parametrize("seed", range(10))
def test_outages_alone_leave_each_event_once_and_each_series_in_order(seed):
    desk = simulate(seed, {"lost"})
    check_nothing_is_left(desk)
    for host in map(str, HOSTS):
        sent, logged = (
            [(event.id, event.status) for event in events if event.labels["host"] == host]
            for events in (desk.events(), desk.ledger.events)
        )
        assert sent == logged


@pytest.mark.parametrize("seed", range(20))
def test_crashes_and_failures_lose_nothing_and_keep_firing_first(seed):
    desk = simulate(seed, {"lost", "unheard", "rejected", "crash"})
    check_nothing_is_left(desk)
    for name in ("webhook", "pagerduty"):
        assert stories(desk.events(name)).keys() == stories(desk.ledger.events).keys()
    assert all(story[0] == "firing" for story in stories(desk.events()).values())
    first_news = {report.id: report for sent in desk.got["pagerduty"][::-1] for report in sent.reports}
    assert all(report.events[0].status == "firing" for report in first_news.values())


@pytest.mark.parametrize("seed", range(40))
def test_no_sent_alert_is_left_unresolved(seed):
    check_nothing_is_left(simulate(seed, {"lost", "unheard", "rejected", "crash", "silence", "reload"}))


@pytest.mark.parametrize("seed", range(16))
def test_the_log_tells_what_each_receiver_got(seed):
    check_the_log_is_true(simulate(seed, {"lost", "rejected", "silence", "reload"}))
