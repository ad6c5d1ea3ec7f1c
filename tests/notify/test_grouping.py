"""Storms, latecomers, the hourly cap and the roll-up."""

from random import Random

from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.series import series_key
from monitor.notify.rollup import RollUp
from tests.notify.rig import Desk, firing, receiver


def sizes(desk, name):
    return [len(notification.events) for notification in desk.got[name]]


def test_a_lone_alert_waits_two_seconds_for_a_plain_webhook():
    desk = Desk(webhook="http://127.0.0.1:9/")
    desk.fire()
    desk.run(2 * SECOND)
    assert desk.heard() == ["+a"]


def test_a_plain_webhook_has_no_cap():
    desk = Desk(webhook="http://127.0.0.1:9/")
    for host in range(300):
        desk.fire(host)
        desk.run(3 * SECOND)
    assert sizes(desk, "webhook") == [1] * 300


def test_500_series_that_fire_over_a_scrape_interval_are_one_notification():
    desk = Desk(receiver(), receiver("slack"), receiver("pagerduty"))
    for host in range(500):
        desk.fire(host, severity="critical")
        if host % 34 == 0:
            desk.run(SECOND)
    desk.run(MINUTE)
    assert sizes(desk, "webhook") == sizes(desk, "slack") == sizes(desk, "pagerduty") == [500]


def test_an_earlier_incident_does_not_shorten_a_storms_wait():
    desk = Desk(receiver())
    desk.resolve(desk.fire("brief"))
    desk.run(MINUTE)
    for host in range(5):
        desk.fire(host)
        desk.run(SECOND)
    desk.run()
    assert sizes(desk, "webhook") == [2, 5]


def test_alerts_that_never_pause_leave_at_the_longest_wait():
    desk = Desk(receiver())
    for host in range(30):
        desk.fire(host)
        desk.run(SECOND)
    assert sizes(desk, "webhook") == [30]


def test_a_long_group_wait_is_not_cut_short_by_the_default_longest_wait():
    desk = Desk(receiver(group_wait="2m"))
    desk.fire("a")
    desk.run(MINUTE)
    desk.fire("b")
    desk.run(MINUTE)
    assert sizes(desk, "webhook") == [2]


def test_latecomers_join_the_storm_in_one_update_until_its_window_closes():
    desk = Desk(receiver("slack"))
    for host in range(20):
        desk.fire(host)
    for host in range(20, 25):
        desk.run(10 * SECOND)
        desk.fire(host)
    desk.run(6 * MINUTE)
    desk.fire("later")
    desk.run()
    storm, update, later = desk.got["slack"]
    assert update.groups[0].id == storm.groups[0].id != later.groups[0].id
    assert update.title == "5 alerts firing. Part of a storm of 25"


def test_something_graver_does_not_hide_in_a_storm():
    desk = Desk(receiver("slack"))
    for host in range(5):
        desk.fire(host)
    desk.run()
    desk.fire("database", severity="critical")
    desk.run()
    desk.fire("kafka", kind="pipeline")
    desk.run()
    assert len({notification.groups[0].id for notification in desk.got["slack"]}) == 3


def test_a_storm_that_thins_out_is_paced_and_its_end_is_not():
    desk = Desk(receiver("slack"))
    events = [desk.fire(host) for host in range(12)]
    desk.run()
    for event in events:
        desk.resolve(event)
        desk.run(7 * SECOND)
    assert [notification.title for notification in desk.got["slack"]] == [
        "12 alerts firing",
        "8 alerts resolved. 4 of the storm's 12 still firing",
        "4 alerts resolved. The storm is over",
    ]


def test_the_hourly_cap_ends_in_one_summary_even_across_a_crash():
    desk = Desk(receiver("slack", hourly_cap=3))
    events = []
    for host in range(10):
        events.append(desk.fire(host))
        desk.run(MINUTE, 10 * SECOND)
        desk.restart()
    assert sizes(desk, "slack") == [1, 1, 1]
    assert "hourly cap of 3" in desk.got["slack"][-1].note
    assert "13:00 UTC" in desk.got["slack"][-1].note

    desk.resolve(events[0], events[5])
    desk.run()
    assert desk.heard("slack")[3:] == ["-0"]

    desk.run(HOUR, MINUTE)
    assert sizes(desk, "slack") == [1, 1, 1, 1, 8]
    assert "summary" in desk.got["slack"][-1].note


def test_lesser_alerts_do_not_use_up_the_cap_of_graver_ones():
    desk = Desk(receiver("slack", hourly_cap=2))
    for prefix, fields in [("w", {}), ("c", {"severity": "critical"}), ("p", {"kind": "pipeline"})]:
        for number in range(4):
            desk.fire(f"{prefix}{number}", **fields)
            desk.run(MINUTE, 10 * SECOND)
        desk.restart()
    assert desk.heard("slack") == ["+w0", "+w1", "+c0", "+c1", "+p0", "+p1"]
    assert "unless critical" in desk.got["slack"][1].note
    assert not any("This is the summary" in notification.note for notification in desk.got["slack"])

    desk.run(HOUR, MINUTE)
    assert sizes(desk, "slack")[6:] == [6]
    assert "This is the summary" in desk.got["slack"][-1].note


def test_a_clock_that_is_set_back_holds_nothing():
    desk = Desk(receiver("slack", hourly_cap=1))
    desk.fire("a")
    desk.run()
    desk.fire("b")
    desk.now -= 5 * HOUR
    desk.run()
    assert desk.heard("slack") == ["+a", "+b"]


def test_a_storm_is_split_to_fit_a_webhook():
    desk = Desk(receiver(name="few", max_alerts=200), receiver(name="small", max_bytes=20_000))
    for host in range(500):
        desk.fire(host)
    desk.run(2 * SECOND)
    assert sizes(desk, "few") == [200, 200, 100]
    assert max(sizes(desk, "small")) < 50
    assert desk.heard("small") == desk.heard("few") == [f"+{host}" for host in range(500)]


def test_a_zone_failure_is_one_notification_that_names_the_zone():
    fleet = {host: {"zone": "abcd"[host % 4]} for host in range(160)}
    live = [series_key("cpu", {"host": str(host)} | labels) for host, labels in fleet.items()]
    desk = Desk(receiver("slack"), live=live)
    for host in range(1, 152, 4):
        desk.fire(host, labels=fleet[host])
    desk.run(MINUTE)
    assert [notification.title for notification in desk.got["slack"]] == [
        "38 alerts firing. 38 of 40 series with zone=b; 0 of 120 elsewhere"
    ]


def test_the_roll_up_stays_exact_while_series_come_and_go():
    random, live = Random(0), []
    fleet = [firing(host, labels={"zone": "abcd"[host % 4]}) for host in range(30_000)]
    roll_up = RollUp(lambda: [event.series for event in live])
    for start in range(0, len(fleet), 1000):
        live = live[random.choice([0, len(live) // 2]) :][-3000:] + fleet[start : start + 1000]
        if random.random() < 0.5:
            roll_up.prepare()
        zone = [event for event in live if event.labels["zone"] == "b"]
        for size in (100, 150, 120):
            elsewhere = len(live) - len(zone)
            assert (
                roll_up(zone[:size])
                == f"{size} of {len(zone)} series with zone=b; 0 of {elsewhere} elsewhere"
            )


def test_a_storm_is_sent_even_if_the_roll_up_breaks():
    desk = Desk(receiver(), live=None)
    for host in range(5):
        desk.fire(host)
    desk.run()
    assert desk.got["webhook"][0].title == "5 alerts firing"


def test_a_storm_costs_few_writes_of_small_blobs():
    desk = Desk(receiver(), receiver("slack"))
    events = [desk.fire(host) for host in range(500)]
    desk.run()
    assert desk.ledger.writes <= 4
    assert max(map(len, desk.ledger.stored.values())) < 1000
    desk.resolve(*events)
    desk.run()
    assert desk.remembered() == []
