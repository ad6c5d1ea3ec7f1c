"""The weekly budget and its digest."""

import json
import math
import random
from collections import deque

import numpy as np
import pytest

from monitor.backtest.replay import Replay
from monitor.core.clock import DAY, HOUR, MINUTE, WEEK, wall_clock
from monitor.notify.budget import Budget
from tests.notify.rig import Desk, census, firing, receiver, settings_of
from tests.problems.fleet import got
from tests.support.replay import recording_of
from tests.support.signals import wave
from tests.support.wait import wait_until


@pytest.mark.parametrize("weekly", [2, 5])
@pytest.mark.parametrize("drift", [-0.3, 0, 0.1])
@pytest.mark.parametrize("problems_a_week", [40, 100])
def test_a_long_run_lands_near_the_budget_and_pages_the_gravest(weekly, drift, problems_a_week):
    rng, budget, weeks, seen = random.Random(weekly), Budget(), 12, []
    for number, now in enumerate(sorted(rng.randrange(weeks * WEEK) for _ in range(weeks * problems_a_week))):
        gravity = math.log2(rng.paretovariate(1)) + drift * now / WEEK
        is_record = all(
            gravity > other for time, other, _ in seen if now - time <= max(WEEK, 4 * WEEK / weekly)
        )
        seen.append((now, gravity, budget.admits(str(number), gravity, weekly, now)))
        assert seen[-1][2] or not is_record
        budget.end(str(number), gravity, now)
    paged = [gravity - drift * now / WEEK for now, gravity, admitted in seen if admitted]
    assert 0.7 <= len(paged) / (weeks * weekly) <= 1.3
    assert sum(paged) / len(paged) > 1.5, "the mean of all is 1.44"


def test_a_receiver_that_is_under_its_budget_gets_everything_after_its_first_days():
    budget, admitted = Budget(), []
    for day in range(0, 60, 3):
        admitted.append(budget.admits(str(day), -day, 5, day * DAY))
        budget.end(str(day), -day, day * DAY)
    assert all(admitted)


def blip(desk, number, score):
    event = desk.fire(number, name=f"metric{number}", score=score)
    desk.run(MINUTE, MINUTE)
    desk.resolve(event)
    desk.run(HOUR, HOUR)
    desk.restart()


def test_what_does_not_page_comes_once_in_the_next_digest_even_across_crashes():
    desk = Desk(receiver("slack", weekly_budget=1), receiver())
    for number, score in enumerate([9, 2, 3, 50, 4]):
        blip(desk, number, score)
    desk.fire("kafka", kind="pipeline")
    desk.run()
    assert desk.heard("slack") == ["+0", "-0", "+3", "-3", "+kafka"]
    assert len(desk.heard()) == 11
    desk.now += DAY
    blip(desk, 5, 2)
    blip(desk, 6, 2)
    (sent,) = [notification for notification in desk.got["slack"] if notification.digest]
    assert sent.title == "Daily digest: 3 problems did not page"
    assert [entry.title[:7] for entry in sent.digest.problems] == ["metric4", "metric2", "metric1"]
    assert f"{sent.digest.at:%H:%M}" == "09:00" and {e.status for e in sent.digest.problems} == {"resolved"}
    assert desk.dispatcher.problem(sent.digest.problems[0].id).notified == {
        "slack": "digest",
        "webhook": "sent",
    }


def test_a_budget_never_holds_back_what_is_critical():
    desk = Desk(receiver("slack", weekly_budget=1))
    for number in range(8):
        event = desk.fire(number, name=f"metric{number}", score=50 - number, severity="critical")
        desk.run(MINUTE, MINUTE)
        desk.resolve(event)
        desk.run(HOUR, HOUR)
    assert desk.heard("slack")[::2] == [f"+{number}" for number in range(8)]


def test_what_is_too_slight_to_tell_is_in_the_digest():
    live = [firing(host, name=f"metric{host}").series for host in range(20)]
    desk = Desk(receiver("slack", weekly_budget=5), receiver("pagerduty", weekly_budget=5), live=live)
    blip(desk, 0, 9)
    desk.log(census([], desk.now + DAY))
    desk.run()
    (sent,) = desk.got["slack"]
    assert [entry.severity for entry in sent.digest.problems] == ["info"] and not desk.got["pagerduty"]


def test_a_held_problem_pages_once_it_has_grown_graver_than_the_rest():
    desk = Desk(receiver(weekly_budget=1))
    blip(desk, 0, 9)
    desk.fire("db", name="cpu", score=3)
    desk.run()
    assert desk.heard() == ["+0", "-0"]
    desk.fire("db", name="disk", score=30)
    desk.now += 2 * DAY
    desk.fire("other", name="late", score=1.1)
    desk.run()
    assert desk.heard()[2:] == ["+db", "+db"]
    assert not any(notification.digest for notification in desk.got["webhook"])


@pytest.mark.parametrize("kind", ["webhook", "slack", "teams", "pagerduty", "alertmanager"])
def test_each_kind_of_receiver_is_sent_a_digest_that_pages_nobody(kind, start, webhook):
    extra = {"routing_key": "k", "severities": ["warning"]} if kind == "pagerduty" else {}
    running = start({"type": kind, "url": f"{webhook.url}/v2/enqueue", "weekly_budget": 1} | extra)
    now = wall_clock()
    running.log(firing("a", now, score=9.0), firing("b", now + 1, name="lesser"), census([], now + DAY + 1))
    (request,) = wait_until(lambda: [each for each in webhook.requests if b"Daily digest" in each.body])
    assert b"lesser" in request.body and b"trigger" not in request.body
    assert kind != "pagerduty" or request.path.endswith("/v2/change/enqueue")
    assert kind != "webhook" or json.loads(request.body)["alerts"] == []


def test_a_replay_of_nine_weeks_lands_near_each_budget_and_drops_nothing():
    rng, step, signals = np.random.default_rng(1), 30 * MINUTE, {}
    for number in range(12):
        signal = wave(9 * WEEK, step).noisy(2, number)
        for at in rng.integers(DAY // step, 61 * DAY // step, 25).tolist():
            size, points = 60 + 40 * rng.pareto(1), int(rng.integers(1, 4))
            signal = signal.changed(at * step, points * step, lambda value, size=size: value + size)
        signals[f"metric{number}"] = signal
    replay = Replay(settings_of(*(receiver("slack", str(each), weekly_budget=each) for each in (2, 5, 10))))
    replay.silences = []
    deque(replay.play(recording_of(signals)), 0)
    for weekly in (2, 5, 10):
        assert 0.7 <= got(replay, str(weekly))["problems"] / (9 * weekly) <= 1.3
        assert {problem.notified[str(weekly)] for problem in replay.problems()} == {"sent", "digest"}


def with_a_digest_to_come(*others):
    desk = Desk(receiver("slack", weekly_budget=1), *others)
    blip(desk, 0, 9)
    blip(desk, 1, 2)
    desk.reload(receiver("slack", weekly_budget=1), *others)
    return desk


def test_a_receiver_that_replaces_two_sends_their_digest_when_it_was_due():
    desk = with_a_digest_to_come(receiver())
    desk.reload(receiver("teams", weekly_budget=1))
    desk.log(census([], desk.now + DAY))
    desk.run()
    (sent,) = desk.got["teams"]
    assert f"{sent.digest.at:%H:%M}" == "09:00" and len(sent.digest.problems) == 1


def test_a_template_for_one_alert_inherits_no_digest():
    desk = with_a_digest_to_come()
    desk.reload(receiver(template={"text": "${alert.summary}"}))
    desk.log(census([], desk.now + DAY))
    desk.run()
    assert desk.got["webhook"] == []
