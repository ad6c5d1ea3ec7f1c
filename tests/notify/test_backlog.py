"""`max_age` and `late`."""

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from monitor.notify.state import Progress
from tests.notify.rig import NOON, Desk, receiver


def test_history_pages_only_for_what_is_recent_or_still_open():
    desk = Desk(receiver())
    over, long, still_open = (desk.fire(host, ago=3 * DAY) for host in ("over", "long", "open"))
    desk.progress = Progress(NOON - 3 * DAY, caught_up=False)
    desk.run(MINUTE)
    assert desk.heard() == []

    desk.resolve(over, ago=2 * DAY)
    desk.resolve(long, ago=30 * MINUTE)
    desk.run()
    assert desk.heard() == ["+long", "-long"]

    desk.progress = Progress(NOON, caught_up=True)
    desk.run()
    assert desk.heard() == ["+long", "-long", "+open"]
    assert all(event.late for event in desk.events())
    assert desk.metric("monitor_alerts_withheld_total", reason="too_old") == 1
    assert desk.dispatcher.open_incidents()[0].id == still_open.id


def test_an_incident_that_is_open_where_old_history_stops_is_sent():
    desk = Desk(receiver())
    desk.fire(ago=9 * DAY)
    desk.progress = Progress(NOON - 8 * DAY, caught_up=True)
    desk.run()
    assert desk.heard() == ["+a"]


def test_history_that_is_still_being_produced_does_not_count_as_caught_up():
    desk = Desk(receiver())
    event = desk.fire(ago=9 * DAY)
    for hours in range(20):
        desk.progress = Progress(NOON - 9 * DAY + hours * HOUR, caught_up=True)
        desk.run(SECOND)
    desk.resolve(event, ago=8 * DAY)
    desk.run()
    assert desk.heard() == []
    assert desk.remembered() == []


def test_a_reader_that_never_catches_up_still_sends_what_is_open_at_its_first_start():
    desk = Desk(receiver())
    desk.fire(ago=DAY)
    desk.progress = Progress(NOON + SECOND, caught_up=False)
    desk.run()
    assert desk.heard() == ["+a"]


def test_a_held_incident_survives_a_crash():
    desk = Desk(receiver())
    desk.fire(ago=DAY)
    desk.run()
    desk.restart()
    desk.run()
    assert desk.heard() == []
    desk.progress = Progress(NOON, caught_up=True)
    desk.run()
    assert desk.heard() == ["+a"]


def test_age_counts_from_the_first_start_so_downtime_hides_nothing():
    desk = Desk(receiver())
    desk.run()
    desk.now += 3 * DAY
    desk.restart()
    desk.resolve(desk.fire("down", ago=2 * DAY), ago=DAY)
    desk.fire("live")
    desk.run()
    assert [(e.labels["host"], e.late) for e in desk.events()] == [("down", True)] * 2 + [("live", False)]


def test_a_short_downtime_marks_late_too():
    desk = Desk(receiver())
    desk.run()
    desk.now += 30 * SECOND
    desk.restart()
    desk.resolve(desk.fire(ago=20 * SECOND), ago=10 * SECOND)
    desk.run()
    assert [event.late for event in desk.events()] == [True, True]


def test_max_age_moves_the_line():
    desk = Desk(receiver(), max_age="3d")
    desk.resolve(desk.fire(ago=2 * DAY), ago=DAY)
    desk.run()
    assert desk.heard() == ["+a", "-a"]
