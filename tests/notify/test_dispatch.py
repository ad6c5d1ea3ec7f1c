"""Routing, silences, reloads and the limit."""

from datetime import datetime
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.errors import MonitorError
from monitor.core.sightings import Sightings
from monitor.notify.receivers.sender import Undelivered
from monitor.notify.state import Progress
from tests.notify.rig import Desk, firing, receiver, resolved


def test_routing_by_labels_and_severity():
    desk = Desk(
        receiver(name="db", match='{host=~"db.*"}', exclude=['{host="db-test"}']), receiver("pagerduty")
    )
    desk.fire("db1")
    desk.fire("db-test")
    desk.fire("web", severity="critical")
    desk.run()
    assert desk.heard("db") == ["+db1"]
    assert desk.heard("pagerduty") == ["+web"]
    assert desk.metric("monitor_alerts_withheld_total", reason="unrouted") == 1


def test_repeats_in_the_log_are_dropped():
    desk = Desk(receiver())
    event = desk.fire()
    desk.run()
    desk.log(event, resolved(event, desk.now), resolved(event, desk.now))
    desk.run()
    assert desk.heard() == ["+a", "-a"]


def test_an_end_whose_start_is_unknown_is_passed_on():
    desk = Desk(receiver())
    desk.resolve(firing(at=desk.now))
    desk.run()
    assert desk.heard() == ["-a"]
    assert desk.remembered() == []


def test_a_silence_covers_queued_alerts_and_outlives_a_crash():
    desk = Desk(receiver())
    desk.down.add("webhook")
    queued = desk.fire("a")
    desk.fire("b")
    desk.run()
    desk.silence('{host=~"a|c"}')
    desk.run()
    desk.restart()
    desk.down.clear()
    desk.resolve(queued, desk.fire("c"))
    desk.run(HOUR, MINUTE)
    assert desk.heard() == ["+b"]


def test_what_was_sent_before_a_silence_is_resolved_during_it():
    desk = Desk(receiver())
    event = desk.fire()
    desk.run()
    desk.silence("*")
    desk.resolve(event)
    desk.run()
    assert desk.heard() == ["+a", "-a"]


def test_what_may_have_arrived_before_a_silence_is_resolved_too():
    desk = Desk(receiver(group_wait="0"))
    event = desk.fire()
    (outbox,) = desk.outboxes()
    outbox.failed(desk.take(outbox), Undelivered("no answer", perhaps_arrived=True), desk.now)
    desk.silence("*")
    desk.run()
    desk.resolve(event)
    desk.run()
    assert desk.heard() == ["-a"]


@pytest.mark.parametrize("early", [False, True])
def test_an_incident_that_outlasts_its_silence_is_sent(early):
    desk = Desk(receiver())
    silence = desk.silence("cpu", HOUR if early else MINUTE)
    desk.fire()
    desk.run(50 * SECOND)
    assert desk.heard() == []
    if early:
        desk.unsilence(silence)
    desk.run(20 * SECOND)
    assert desk.heard() == ["+a"]
    desk.restart()
    assert desk.dispatcher.silences.listed() == []


def test_a_reload_that_reroutes_leaves_nothing_unresolved():
    desk = Desk(receiver(name="old"), receiver(name="new", match="memory"))
    event = desk.fire()
    desk.run()
    desk.reload(receiver(name="old", match="memory"), receiver(name="new"))
    desk.run()
    desk.restart()
    desk.resolve(event)
    desk.run()
    assert desk.heard("old") == desk.heard("new") == ["+a", "-a"]


def test_a_removed_receiver_has_its_alerts_closed_and_its_queue_handed_on():
    desk = Desk(receiver(name="old"))
    desk.fire("sent")
    desk.run()
    desk.down.add("old")
    desk.resolve(desk.fire("queued"))
    desk.run()
    desk.reload(receiver(name="new"))
    desk.down.clear()
    desk.run()
    assert desk.heard("old") == ["+sent", "-sent"]
    assert desk.events("old")[1].resolution == "data_stopped"
    assert desk.heard("new") == ["+sent", "+queued", "-queued"]


def test_a_removed_pager_waits_for_the_true_end():
    desk = Desk(receiver("pagerduty"))
    event = desk.fire(severity="critical")
    desk.run()
    desk.reload(receiver())
    desk.run(MINUTE)
    assert desk.heard("pagerduty") == ["+a"]
    desk.resolve(event)
    desk.run()
    assert desk.events("pagerduty")[1].resolution == "recovered"


@pytest.mark.parametrize("change", [Desk.reload, Desk.restart])
def test_a_new_name_for_the_same_address_repeats_nothing(change):
    desk = Desk(receiver(name="one"))
    event = desk.fire()
    desk.run()
    change(desk, receiver(name="one") | {"name": "two"})
    desk.resolve(event)
    desk.run()
    assert (desk.heard("one"), desk.heard("two")) == (["+a"], ["-a"])


def test_mending_an_address_by_a_restart_delivers_its_queue():
    desk = Desk(receiver(url="http://127.0.0.1:9/typo"))
    desk.down.add("webhook")
    desk.resolve(desk.fire())
    desk.run()
    desk.down.clear()
    desk.restart(receiver())
    desk.run()
    assert desk.heard() == ["+a", "-a"]
    assert desk.remembered() == []


def test_the_first_receiver_after_a_trial_gets_what_is_still_open():
    desk = Desk()
    desk.resolve(desk.fire("over"))
    desk.fire("open")
    desk.run()
    assert desk.heard("trial") == ["+over", "-over", "+open"]
    desk.restart(receiver())
    desk.run()
    assert desk.heard() == ["+open"]


def test_a_full_outbox_refuses_new_alerts_but_no_end_and_no_other_receiver():
    desk = Desk(receiver(name="dead"), receiver(name="well"), limit=2)
    sent = desk.fire("sent")
    desk.run()
    desk.down.add("dead")
    events = {}
    for host in ("a", "b", "over", "open"):
        events[host] = desk.fire(host)
        desk.run()
    desk.resolve(sent, events["over"])
    desk.run()
    assert desk.metric("monitor_alerts_refused_total", receiver="dead", reason="undelivered_alerts") == 2
    desk.down.clear()
    desk.run()
    assert desk.heard("dead") == ["+sent", "+a", "+b", "-sent", "+open"]
    assert len(desk.heard("well")) == 7


def test_a_reading_that_is_not_a_number_survives_a_restart():
    desk = Desk(receiver())
    desk.fire(detectors={"lof": float("nan")})
    desk.save()
    desk.restart()
    desk.run()
    assert desk.heard() == ["+a"]


def test_a_silenced_storm_is_one_notice():
    desk = Desk(receiver())
    desk.silence("cpu")
    for host in range(500):
        desk.fire(host)
    assert [(n.outcome, n.title, n.count) for n in desk.dispatcher.log.notices()] == [
        ("silenced", "500 alerts", 500)
    ]


def test_two_version_1_records_of_one_incident_are_sent_once_and_both_removed():
    desk = Desk(receiver())
    event = firing("a", desk.now)
    for n in range(2):
        record = {"firing": event, "fired": n}
        desk.ledger.stored[f"notify/incident/{n}-{event.id}"] = msgspec.msgpack.encode(record)
    desk.restart()
    desk.run()
    desk.resolve(event)
    desk.run()
    assert desk.heard() == ["+a", "-a"]
    assert desk.remembered() == []


def test_no_alert_or_silence_is_lost_with_any_one_record():
    """A store drops a record whose checksum is wrong."""
    desk = Desk(receiver())
    desk.silence('{host="quiet"}', HOUR)
    desk.down.add("webhook")
    desk.log(*(firing(host, desk.now) for host in range(70)))
    desk.run()
    whole = desk.ledger.blobs()
    for lost in whole:
        again = Desk(receiver())
        again.now, again.ledger.events = desk.now, list(desk.ledger.events)
        again.ledger.stored = {name: blob for name, blob in whole.items() if name != lost}
        again.restart()
        again.fire("quiet")
        again.run(3 * SECOND)
        assert sorted(again.heard()) == sorted(f"+{host}" for host in range(70)), lost
        assert lost in again.ledger.stored or "/notice/" in lost or "/problems/" in lost


def test_a_record_that_cannot_be_taken_is_skipped_and_counted(caplog):
    desk = Desk(receiver())
    naive = replace(firing("naive", desk.now), at=datetime(2025, 6, 16))
    desk.log(firing("a", desk.now), naive, Sightings([], desk.now, 5, 2), firing("b", desk.now))
    assert desk.metric("monitor_alerts_withheld_total", reason="unreadable") == 2
    desk.save()
    desk.restart()
    desk.run()
    assert desk.heard() == ["+a", "+b"] and "is skipped" in caplog.text


def test_an_alert_from_before_a_scheduled_silence_is_sent_though_the_monitor_was_down():
    desk = Desk(receiver())
    desk.silence("*", HOUR, starts_at=desk.now + HOUR)
    desk.run()
    desk.now += 90 * MINUTE
    desk.restart()
    before, during = desk.fire("before", ago=31 * MINUTE), desk.fire("during", ago=29 * MINUTE)
    desk.resolve(before, during, ago=10 * MINUTE)
    desk.run()
    assert desk.heard() == ["+before", "-before"]


def test_a_silence_made_now_covers_a_backlog_too():
    desk = Desk(receiver())
    desk.silence("*")
    desk.fire(ago=20 * MINUTE)
    desk.run()
    assert desk.heard() == []


def test_state_from_a_newer_version_is_refused_and_kept():
    desk = Desk(receiver())
    newer = {"notify/head": msgspec.msgpack.encode({"version": 3})}
    desk.ledger.stored = dict(newer)
    with pytest.raises(MonitorError, match="newer version"):
        desk.restart()
    assert desk.ledger.stored == newer


def test_state_of_version_1_opens():
    desk = Desk(receiver())
    fixture = Path(__file__).with_name("state-v1.json").read_bytes()
    desk.ledger.stored = msgspec.json.decode(fixture, type=dict[str, bytes])
    desk.now += 20 * SECOND
    desk.restart()
    desk.resolve(*desk.dispatcher.open_incidents())
    desk.run()
    assert desk.heard() == ["+queued", "-queued", "-sent"]
    assert [silence.matcher for silence in desk.dispatcher.silences.listed()] == ['{host="silenced"}']


def test_a_scheduled_silence_covers_only_its_window_even_across_crashes():
    desk = Desk(receiver())
    desk.silence("*", HOUR, starts_at=desk.now + HOUR)
    for name in ("before", "during", "after"):
        desk.run(30 * MINUTE, 10 * MINUTE)
        desk.restart()
        desk.progress = Progress(desk.now, caught_up=True)
        desk.resolve(desk.fire(name))
        desk.run(30 * MINUTE, 10 * MINUTE)
    assert desk.heard() == ["+before", "-before", "+after", "-after"]
    assert desk.dispatcher.silences.listed() == []


def test_a_silence_that_passed_while_the_monitor_was_down_still_covers_its_alerts():
    desk = Desk(receiver())
    desk.silence("*", HOUR, starts_at=desk.now + HOUR)
    desk.run()
    desk.now += 4 * HOUR
    desk.restart()
    desk.run()
    desk.resolve(desk.fire("during", ago=150 * MINUTE), ago=140 * MINUTE)
    desk.fire("outlasts", ago=130 * MINUTE)
    desk.run()
    assert desk.heard() == []
    desk.fire("after", ago=HOUR)
    desk.run()
    assert sorted(desk.heard()) == ["+after", "+outlasts"]


def test_a_storm_of_version_1_becomes_one_problem_under_its_old_page():
    desk = Desk(receiver("pagerduty"))
    storm = [firing(host, desk.now, severity="critical") for host in range(3)]
    legs = {next(iter(desk.dispatcher.outboxes)): {"group": storm[0].id, "told": True}}
    records = {
        f"notify/incident/{n}-{e.id}": {"firing": e, "fired": n, "legs": legs} for n, e in enumerate(storm)
    }
    records["notify/head"] = {"version": 1, "first_start": desk.now, "cursor": -1}
    desk.ledger.stored = {name: msgspec.msgpack.encode(record) for name, record in records.items()}
    for event in storm:
        desk.restart()
        assert desk.got["pagerduty"] == [] and desk.dispatcher.problems.ids() == [storm[0].id]
        desk.resolve(event)
        desk.run(MINUTE, 10 * SECOND)
    ((report,),) = [notification.reports for notification in desk.got["pagerduty"]]
    assert (report.id, report.over, report.resolutions) == (storm[0].id, True, {"recovered"})
