import logging
from contextlib import ExitStack, closing
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from monitor.config.load import parse_settings
from monitor.core.clock import HOUR, MINUTE, NEVER
from monitor.daemon.alarms import Alarms
from monitor.daemon.gate import Gate
from monitor.daemon.leader import Leader
from monitor.daemon.logs import RateLimit
from monitor.daemon.sources.source import Flow
from monitor.sequence.watermarks import Now
from monitor.store.embedded import EmbeddedStore
from tests.support.signals import MONDAY
from tests.support.wait import wait_until


def told(minutes, inherited=(), start=0, scored=True, **settings):
    """The events of a run whose each minute is (lag, flow)."""
    events = []
    alarms = Alarms(
        parse_settings(settings), Now(start * MINUTE, MONDAY + start * MINUTE), list(inherited), events.append
    )
    for minute, (lag, flow) in enumerate(minutes, start):
        now = Now(minute * MINUTE, MONDAY + minute * MINUTE)
        flow = Flow(**{"lag": lag, "heard_at": now.wall, "level": not lag, "caught_up": not lag} | flow)
        alarms.check(now, flow, now.wall - lag if scored else NEVER, NEVER, None)
    return events


def story(events):
    return [(event.labels["cause"], event.status) for event in events]


def test_growing_lag_is_one_alert():
    lags = [*range(30), *range(30, -1, -1)]
    assert story(told((lag * MINUTE, {}) for lag in lags)) == [("lag", "firing"), ("lag", "resolved")]


def test_a_backlog_that_shrinks_is_none():
    assert told((lag * HOUR, {}) for lag in range(30, -1, -1)) == []


def test_a_dead_broker_and_the_catching_up_after_it_are_one_alert():
    down = [
        (minute * MINUTE, {"fault": ("broker", "cannot reach Kafka"), "heard_at": MONDAY})
        for minute in range(30)
    ]
    events = told([*down, *((lag * MINUTE, {}) for lag in range(30, -1, -2))])
    assert story(events) == [("broker", "firing"), ("broker", "resolved")]
    assert events[1].at.minute == 45


def test_a_store_that_answers_again_ends_its_alert_only_once_the_loop_has_turned(tmp_path):
    settings, events = parse_settings({"pipeline": {"broker_down": "1ms"}}), []
    sound = Flow(level=True, caught_up=True), SimpleNamespace(reports={}, gate=Gate(1))
    with closing(EmbeddedStore(tmp_path)) as store, ExitStack() as stack:
        leader = Leader(settings, store, CollectorRegistry(), lambda shown: None, events.append, stack)
        leader.follow(*sound)
        wait_until(lambda: leader.watch("the disk is full", None) or events)
        leader.watch(None, None)
        assert story(events) == [("store", "firing")]
        leader.follow(*sound)
        leader.watch(None, None)
        assert story(events) == [("store", "firing"), ("store", "resolved")]


def test_silence_follows_the_topics_pace_and_the_no_data_rules():
    def fired_at(gap, **settings):
        return told([(0, {"heard_at": MONDAY, "usual_gap": gap})] * 200, **settings)[0].at.strftime("%H:%M")

    assert fired_at(MINUTE) == "00:10"
    assert fired_at(HOUR) == "03:00"
    assert fired_at(MINUTE, rules=[{"no_data": "4m"}]) == "00:04"


def test_a_start_on_a_topic_that_has_long_been_silent_says_so_at_once():
    (alert,) = told([(0, {"heard_at": MONDAY - 12 * HOUR})] * 3)
    assert alert.labels["cause"] == "silence" and "12h" in alert.summary


def test_a_slow_first_start_is_no_lag_unless_it_never_scores():
    assert told(((minute * MINUTE, {}) for minute in range(20)), scored=False) == []
    assert story(told(((minute * MINUTE, {}) for minute in range(40)), scored=False)) == [("lag", "firing")]


def test_an_alert_left_by_the_last_run_ends_when_its_cause_does():
    silent = [(0, {"heard_at": NEVER})]
    (firing,) = told(silent * 20)
    assert told(silent * 20, [firing], 20) == []
    (resolved,) = told([*silent, (0, {})], [firing], 20)
    assert (resolved.id, resolved.status) == (firing.id, "resolved")


def test_a_repeating_message_is_limited_and_the_rest_counted(monkeypatch):
    limit, records = RateLimit(), [logging.makeLogRecord({"msg": "again"}) for _ in range(26)]
    monkeypatch.setattr("time.monotonic", lambda: 0)
    assert sum(map(limit.filter, records[:25])) == 10
    monkeypatch.setattr("time.monotonic", lambda: 61)
    assert limit.filter(records[25]) and records[25].suppressed == 15
