"""A pager as the docs show it rings for an outage, and not for a blip."""

import pytest

from tests.notify.rig import receiver
from tests.problems.fleet import Fleet, got

PAGER = {"receivers": [receiver("pagerduty"), receiver("slack")]}


@pytest.mark.parametrize(
    ("matcher", "minutes", "severity"),
    [
        ('cpu{host="h7"}', 1, "warning"),
        ('cpu{host="h7"}', 5, "warning"),
        ('cpu{host="h7"}', 20, "critical"),
        ('errors{service="payments"}', 1, "warning"),
        ('errors{service="payments"}', 5, "critical"),
        ("errors", 1, "warning"),
        ("*", 1, "critical"),
    ],
)
def test_severity_follows_from_breadth_and_duration(matcher, minutes, severity):
    replay = Fleet().hosts().set(matcher, 900, 5, minutes).replay(alerts=PAGER)
    assert [problem.severity for problem in replay.problems()] == [severity]
    assert got(replay, "pagerduty")["problems"] == (severity == "critical")
    assert got(replay, "slack")["problems"] == 1


@pytest.mark.parametrize(
    ("severity", "matcher"), [("warning", "*"), ("info", "*"), ("critical", 'cpu{host="h7"}')]
)
def test_a_rule_has_the_last_word(severity, matcher):
    fleet = Fleet().hosts(20).set(matcher, 900, 5, 1 if severity == "critical" else 20)
    replay = fleet.replay(alerts=PAGER, rules=[{"severity": severity}])
    assert {each.severity for each in [*replay.events, *replay.problems()]} == {severity}
    assert got(replay, "pagerduty")["problems"] == (severity == "critical")
