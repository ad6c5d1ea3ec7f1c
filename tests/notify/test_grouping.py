"""Group waits, what people hear of a problem, and the hourly cap."""

from msgspec.structs import replace

from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.series import series_key
from tests.notify.rig import Desk, firing, receiver, resolved

FLEET = [series_key("cpu", {"host": str(host)}) for host in range(100)]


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


def fail(desk, hosts, **fields):
    events = [firing(host, desk.now, expected=30.0, **fields) for host in hosts]
    desk.log(*events)
    return events


def titles(desk, name="slack"):
    return [notification.title for notification in desk.got[name]]


def test_a_person_hears_of_a_problem_when_it_opens_doubles_and_is_over_even_across_crashes():
    desk = Desk(receiver("slack"), receiver(), live=FLEET)
    events = fail(desk, range(20))
    for host in range(20, 45):
        desk.run(10 * SECOND)
        desk.restart()
        events += fail(desk, [host])
    for event in events:
        desk.run(10 * SECOND)
        desk.restart()
        assert len(desk.got["slack"]) == 2
        desk.resolve(event)
    desk.run()
    assert titles(desk) == [
        "Firing: cpu up on 20 of 100 hosts",
        "Update, warning: cpu up on 40 of 100 hosts",
        "Resolved: cpu up on 45 of 100 hosts",
    ]
    assert len(desk.events()) == 90 and len({event.problem for event in desk.events()}) == 1
    assert titles(desk, "webhook")[-2:] == [
        "1 of its alerts ended, and it is not over: cpu up on 45 of 100 hosts",
        "Resolved: cpu up on 45 of 100 hosts",
    ]
    assert desk.remembered() == []


def test_two_causes_and_a_fault_of_the_monitor_are_a_notification_each():
    desk = Desk(receiver("slack"), live=FLEET)
    fail(desk, range(20))
    desk.fire("database", name="locks", severity="critical")
    desk.fire("kafka", kind="pipeline")
    desk.run()
    assert [sent.events[0].labels["host"] for sent in desk.got["slack"]] == ["kafka", "database", "0"]


def test_a_graver_alert_in_a_known_problem_is_told_at_once():
    desk = Desk(receiver("slack"), live=FLEET)
    fail(desk, range(20))
    desk.run()
    fail(desk, [20], severity="critical")
    desk.run()
    assert titles(desk)[1:] == ["Update, critical: cpu up on 21 of 100 hosts"]


def test_the_hourly_cap_ends_in_one_summary_even_across_a_crash():
    desk = Desk(receiver("slack", hourly_cap=3))
    events = []
    for host in range(10):
        events.append(desk.fire(host, name=f"metric{host}"))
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
            desk.fire(f"{prefix}{number}", name=f"{prefix}{number}", **fields)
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
    desk.fire("b", name="disk")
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


def test_a_storm_costs_few_writes_of_small_blobs():
    desk = Desk(receiver(), receiver("slack"))
    events = [desk.fire(host) for host in range(500)]
    desk.run()
    assert desk.ledger.writes <= 4
    assert max(map(len, desk.ledger.stored.values())) < 50_000
    desk.resolve(*events)
    desk.run()
    assert desk.remembered() == []


def test_a_kafka_topic_gets_a_backlog_in_pieces():
    desk = Desk({"type": "kafka", "topic": "alerts"})
    desk.log(*(firing(host, desk.now) for host in range(1200)))
    desk.run(SECOND)
    assert sizes(desk, "kafka") == [1000, 200]


def test_a_flood_in_a_large_fleet_is_one_problem_and_does_not_take_in_a_later_host():
    metrics = ("cpu", "disk", "load")
    desk = Desk(
        receiver(), live=[series_key(m, {"host": str(host)}) for m in metrics for host in range(3000)]
    )
    desk.log(*(firing(host, desk.now + host // 5) for host in range(300)))
    desk.run(10 * MINUTE, MINUTE)
    desk.log(*(firing(2999, desk.now, name=metric) for metric in metrics))
    assert [len(problem.alerts) for problem in desk.dispatcher.problems.open.values()] == [300, 3]


def test_a_problem_has_the_peak_that_only_the_end_of_its_alert_told():
    desk = Desk(receiver())
    event = desk.fire(score=1.02)
    desk.log(replace(resolved(event, desk.now + MINUTE), peak_score=1.1))
    assert desk.dispatcher.problem(event.id).peak_score == 1.1


def test_alerts_that_come_one_by_one_in_a_large_fleet_are_soon_one_problem():
    desk = Desk(receiver(), live=[series_key("cpu", {"host": str(host)}) for host in range(20_000)])
    desk.log(*(firing(host, desk.now + host) for host in range(200)))
    (problem,) = desk.dispatcher.problems.open.values()
    assert len(problem.merged) < 10
