"""What the notification log says became of an alert, a problem or a series."""

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, to_datetime
from monitor.core.sightings import HELD, Sightings
from monitor.notify import log
from tests.notify.rig import Desk, firing, receiver


def test_each_receiver_has_its_own_word_and_it_outlives_the_alert_and_a_crash():
    desk = Desk(receiver(name="well"), receiver(name="dead"), receiver(name="other", match="memory"))
    desk.down.add("dead")
    event, fired = desk.fire(), desk.now
    assert desk.fate(event.id) == {"well": "queued", "dead": "queued", "other": "unrouted"}
    desk.run()
    desk.resolve(event)
    desk.run(HOUR, MINUTE)
    desk.restart()
    (problem,) = desk.dispatcher.problems.ids()
    assert desk.fate(event.id) == {"well": "sent", "dead": "failed", "other": "unrouted"}
    for id in (event.id, problem):
        told = {(n.receiver, n.outcome): n for n in desk.dispatcher.log.notices([id]) if n.incidents}
        assert told["well", "sent"].at == to_datetime(fired + 2 * SECOND)
        assert told["dead", "failed"].why == "it is down" and ("other", "unrouted") in told
    assert desk.dispatcher.problem(problem).notified == {"well": "sent", "dead": "failed"}
    assert [n.outcome for n in desk.dispatcher.log.notices()] == ["sent", "failed", "sent"], (
        "retries add none"
    )
    desk.down.clear()
    desk.run()
    assert desk.dispatcher.standings([event.id])[event.id].notified == {"well": "sent", "dead": "sent"}


def test_what_waits_behind_a_failure_is_failing_and_what_finds_no_room_is_refused():
    desk = Desk(receiver(), limit=2)
    desk.down.add("webhook")
    fates = []
    for host in "abc":
        event = desk.fire(host)
        desk.run()
        fates.append(desk.fate(event.id)["webhook"])
    assert fates == ["failed", "failed", "refused"]


def test_an_alert_follows_its_silence():
    desk = Desk(receiver())
    event = desk.fire()
    silence = desk.silence("cpu")
    latest = next(desk.dispatcher.log.notices([event.id]))
    assert (latest.outcome, latest.why) == ("silenced", f"silence {silence.id}: cpu")
    desk.unsilence(silence)
    assert desk.fate(event.id) == {"webhook": "queued"}


def test_what_a_person_was_spared_is_not_called_sent():
    desk = Desk(receiver("slack", "capped", hourly_cap=1), receiver("slack", "budget", weekly_budget=1))
    first = desk.fire("a", score=9.0)
    desk.run()
    joined, lesser = desk.fire("a", name="load"), desk.fire("b", name="disk", score=1.1)
    old = desk.fire("c", name="old", ago=DAY)
    desk.run()
    assert desk.fate(first.id) == {"capped": "sent", "budget": "sent"}
    assert desk.fate(joined.id) == {"capped": "joined", "budget": "joined"}
    assert desk.fate(lesser.id) == {"capped": "capped", "budget": "digest"}
    assert desk.fate(old.id) == {"capped": "too_old", "budget": "too_old"}


def test_a_verdict_that_holds_back_a_series_is_noted_once():
    desk, key = Desk(receiver()), 'cpu{host="a"}'
    reading = (2.0, 97.0, 30.0, MINUTE, 1.0)
    desk.log(Sightings([(desk.now + n * MINUTE, HELD, key, reading) for n in range(5)], desk.now + HOUR))
    assert desk.fate(key) == {"": "verdict"} and len(list(desk.dispatcher.log.notices([key]))) == 1


def test_problems_that_left_in_one_batch_keep_their_own_titles():
    desk = Desk(receiver())
    events = [desk.fire(name, name=name) for name in ("cpu", "disk")]
    desk.run()
    assert len(desk.got["webhook"]) == 1
    for event in events:
        sent, _ = desk.dispatcher.log.notices([event.id])
        assert (sent.title, sent.incidents) == (f"Firing: {event.summary}", [event.id])
        assert sent.problem == desk.dispatcher.problems.id_of(event.id)


def test_the_oldest_lines_go_and_nothing_is_said_of_their_alerts(monkeypatch):
    monkeypatch.setattr(log, "_LINES_KEPT", 4)
    desk = Desk(receiver())
    events = [firing(n, desk.now + n * HOUR, name=f"metric{n}") for n in range(3)]
    for event in events:
        desk.log(event)
        desk.run()
    assert [desk.fate(event.id) for event in events] == [{}, {"webhook": "sent"}, {"webhook": "sent"}]
    assert sum("/notice/" in name for name in desk.ledger.stored) == 4
