"""A pager rings for harm, a chat hears what stands out from the fleet's chance, and programs get all."""

import random

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, from_datetime
from monitor.problems.severity import Background
from tests.notify.rig import Desk, firing, receiver
from tests.problems.fleet import QUIET, Fleet, got, heard
from tests.support.signals import MONDAY

EVERYONE = {"receivers": [receiver("pagerduty"), receiver("slack"), receiver()]}


def services(minutes=60):
    fleet = Fleet(minutes).hosts(10)
    for service in ("checkout", "search", "cart"):
        fleet.add(["requests", "http_latency_seconds"], service=service)
        fleet.add(["http_error_ratio"], level=0.002, service=service)
    return fleet.add(["redis_up"], level=1, noise=0, job="cache", instance="cache2")


@pytest.mark.parametrize(
    ("matcher", "minutes", "severity"),
    [
        ('cpu{host="h7"}', 1, "info"),
        ('cpu{host="h7"}', 10, "warning"),
        ('cpu{host="h7"}', 50, "warning"),
        ('errors{service="payments"}', 1, "info"),
        ('errors{service="payments"}', 5, "warning"),
        ('latency{host="h7"}', 1, "info"),
        ('latency{host="h7"}', 5, "critical"),
        ("cpu", 1, "warning"),
        ("*", 1, "warning"),
    ],
)
def test_severity_follows_from_harm_and_then_from_breadth_and_duration(matcher, minutes, severity):
    replay = Fleet().hosts().set(matcher, 900, 5, minutes).replay(alerts=EVERYONE)
    assert [problem.severity for problem in replay.problems()] == [severity]
    assert got(replay, "pagerduty")["problems"] == (severity == "critical")
    assert got(replay, "slack")["problems"] == (severity != "info")
    assert got(replay, "webhook")["problems"] == 1


@pytest.mark.parametrize(
    ("matcher", "times", "within", "title"),
    [
        ('http_error_ratio{service="checkout"}', 495, 2, "checkout: 100% of requests fail, usually 0.2%"),
        ('http_error_ratio{service="checkout"}', 100, 2, "checkout: 20% of requests fail, usually 0.2%"),
        ('http_latency_seconds{service="search"}', 4, 3, "search: requests take 4."),
        ('requests{service="cart"}', 0, 3, "cart: traffic is 100% below usual"),
        ("redis_up", 0, 2, "redis on cache2 is down"),
    ],
)
def test_harm_pages_within_minutes_in_its_users_words(matcher, times, within, title):
    (minute, page), *_ = heard(services().scale(matcher, times, 5, 9).replay(alerts=EVERYONE), "pagerduty")
    assert minute - 5 <= within and page.severity == "critical"
    assert page.title.startswith(f"Firing: {title}")


@pytest.mark.parametrize(
    ("matcher", "times"),
    [
        ('{__name__=~"requests|cpu"}', 3),
        ('http_error_ratio{service="checkout"}', 10),
        ('http_latency_seconds{service="search"}', 1.8),
        ('requests{service="cart"}', 0.55),
    ],
)
def test_more_traffic_load_and_slight_harm_are_warnings(matcher, times):
    replay = services().scale(matcher, times, 5, 40).replay(alerts=EVERYONE)
    assert heard(replay, "slack") and not heard(replay, "pagerduty")


def test_a_slowdown_that_nobody_could_feel_is_not_critical():
    fleet = services().add(["rpc_latency_seconds"], level=4e-7, service="cart")
    replay = fleet.scale("rpc_latency_seconds", 50, 5, 40).replay(alerts=EVERYONE)
    assert replay.events and not heard(replay, "pagerduty")


def test_what_gets_better_is_long_left_alone():
    replay = services().scale('http_latency_seconds{service="search"}', 0.5, 5, 10).replay(alerts=EVERYONE)
    assert replay.events and not heard(replay, "slack")


@pytest.mark.parametrize(("apart", "told"), [(25 * MINUTE, True), (6 * HOUR, False)])
def test_a_spike_that_recurs_often_is_told_in_the_end(apart, told):
    desk, heard_after = Desk(receiver("slack"), live=[firing(host).series for host in range(40)]), []
    for _ in range(8):
        event = desk.fire(7, expected=30.0)
        desk.run()
        desk.resolve(event)
        desk.run(apart, apart)
        desk.restart()
        heard_after.append(bool(desk.heard("slack")))
    assert heard_after[:3] == [False] * 3 and heard_after[-1] == told


@pytest.mark.parametrize(("after", "is_told"), [(3, True), (15, False)])
def test_a_relapse_just_after_an_all_clear_is_told_at_once(after, is_told):
    fleet = services(90).scale('cpu{host="h7"}', 9, 5, 10)
    clear = (from_datetime(fleet.replay().events[-1].at) - MONDAY) // MINUTE - QUIET
    replay = fleet.scale('cpu{host="h7"}', 9, clear + after, 1).replay(alerts=EVERYONE)
    opened = [round(minute) for minute, each in heard(replay, "slack") if each.change == "opened"]
    assert len(replay.problems()) == 2 and opened[1:] == [clear + after] * is_told


@pytest.mark.parametrize("route", ["pay", "quote"])
@pytest.mark.parametrize("times", [2, 15, 40])
def test_a_small_relapse_leaves_the_worst_harm_in_the_title(times, route):
    fleet = services().add(["rpc_error_ratio"], level=0.002, service="checkout", route="pay")
    fleet.add(["rpc_error_ratio"], level=0.002, service="checkout", route="quote")
    fleet.scale('{route="pay"}', 495, 5, 9).scale(f'{{route="{route}"}}', times, 21, 8)
    problem = fleet.replay().problems()[0]
    assert "100% of requests fail, usually 0.2%" in problem.title
    assert [each.worst for each in problem.hurt] == ["100% of requests fail, usually 0.2%"]


def test_a_series_that_is_watched_alone_or_named_in_a_rule_is_always_told():
    def severities(fleet, **settings):
        return [
            problem.severity
            for problem in fleet.set('cpu{host="h7"}', 900, 5, 1).replay(**settings).problems()
        ]

    assert severities(Fleet().add(["cpu"], host="h7")) == ["warning"]
    assert severities(Fleet().hosts(), rules=[{"match": 'cpu{host="h7"}', "direction": "up"}]) == ["warning"]
    assert severities(Fleet().hosts(), rules=[{"match": "cpu", "direction": "up"}]) == ["info"]


def test_people_who_list_info_hear_of_it():
    chat = receiver("slack", severities=["info", "warning", "critical"])
    replay = Fleet().hosts(8).set('cpu{host="h7"}', 900, 5, 1).replay(alerts={"receivers": [chat]})
    assert [telling.severity for _, telling in heard(replay, "slack")] == ["info"]


@pytest.mark.parametrize("a_day", [3, 100, 3000])
def test_the_bar_lets_about_as_much_chance_through_whatever_its_rate(a_day):
    rng, background, told = random.Random(a_day), Background(), 0
    for now in range(0, 21 * DAY, DAY // a_day):
        background.age(now)
        weight = rng.paretovariate(3)
        told += weight >= background.bar(10, False)
        background.count(0, weight, False)
    assert told <= 21


def test_a_few_real_faults_do_not_raise_the_bar():
    background = Background()
    for now in range(0, 10 * HOUR, 60 * MINUTE):
        background.age(now)
        background.count(0, 500.0, False)
    assert background.bar(100, False) == Background().bar(100, False)


@pytest.mark.parametrize(
    ("severity", "matcher"), [("warning", "*"), ("info", "*"), ("critical", 'cpu{host="h7"}')]
)
def test_a_rule_has_the_last_word(severity, matcher):
    fleet = Fleet().hosts(20).set(matcher, 900, 5, 1 if severity == "critical" else 20)
    replay = fleet.replay(alerts=EVERYONE, rules=[{"severity": severity}])
    assert {each.severity for each in [*replay.events, *replay.problems()]} == {severity}
    assert got(replay, "pagerduty")["problems"] == (severity == "critical")


def test_a_program_hears_of_the_alert_at_once_and_then_that_its_problem_has_risen():
    replay = services().scale('http_error_ratio{service="checkout"}', 495, 5, 9).replay(alerts=EVERYONE)
    told = [(telling.change, telling.severity) for _, telling in heard(replay, "webhook")]
    assert told == [("opened", "info"), ("updated", "critical")]


def test_a_fill_that_speeds_up_becomes_critical_and_its_title_follows():
    fleet = Fleet(590).hosts(2).add(["disk_used"], level=10, noise=0.001)
    minutes = np.arange(fleet.length)
    fleet.values["disk_used"] += 0.1 * minutes + 0.15 * np.clip(minutes - 650, 0, None)
    rules = [{"match": "disk_used", "limit": {"max": 100}, "mute": True}]
    (_, warned), *_, (minute, paged) = heard(fleet.replay(alerts=EVERYONE, rules=rules), "slack")
    assert (warned.severity, paged.severity) == ("warning", "critical") and "hours" in warned.title
    assert 650 < QUIET + minute < 735 and "will reach its limit at about 12:" in paged.title
