"""Series that stop: which silences matter."""

import pytest

from monitor.core.clock import DAY, MINUTE
from tests.notify.rig import receiver
from tests.problems.fleet import Fleet, got

PODS = ("requests", "cpu")


def pods(count, generation="old", fleet=None, since=None):
    fleet = fleet or Fleet()
    for number in range(count):
        fleet.add(PODS, since, pod=f"{generation}-{number}", service=f"s{number % 4}")
    return fleet


def test_a_dead_host_is_one_critical_problem_amid_others_and_ends_when_it_returns():
    fleet = Fleet().hosts().stop('{host="db3"}', 5, 30).set('errors{service="payments"}', 900, 14, 5)
    dead, _ = fleet.replay().problems()
    assert (dead.title, dead.severity) == ("host=db3 is down: 4 series stopped", "critical")
    assert (dead.resolution, (dead.ends_at - dead.starts_at).seconds) == ("recovered", 31 * 60)


def test_a_host_that_stops_while_it_is_anomalous_gets_no_all_clear():
    fleet = Fleet().hosts().set('{host="db3", __name__=~"cpu|latency"}', 900, 3).stop('{host="db3"}', 5)
    replay = fleet.replay(alerts={"receivers": [receiver("slack")]})
    (problem,) = replay.problems()
    assert (problem.title, problem.status) == ("host=db3 is down: 4 series stopped", "firing")
    assert {event.problem for event in replay.events} == {problem.id}
    assert got(replay, "slack")["problems"] == 1


def test_an_anomaly_that_began_long_before_its_host_stopped_is_not_over_either():
    fleet = Fleet(120).hosts().set('cpu{host="db3"}', 900, 3).stop('{host="db3"}', 70)
    assert [problem.status for problem in fleet.replay().problems()] == ["firing"]


@pytest.mark.parametrize("drained", [0, 1, 2])
@pytest.mark.parametrize("successors_at", [2, 10, 13])
def test_replaced_pods_are_quiet(drained, successors_at):
    fleet = pods(24).set("*", 0, 10 - min(drained, 1 + (successors_at < 10))).stop("*", 10)
    assert pods(24, "new", fleet, successors_at).add(host="bystander").replay().events == []


def test_a_pod_that_fails_and_goes_on_reporting_pages_a_point_later():
    (event, *_) = pods(24).set('requests{pod="old-3"}', 0, 10).replay().events
    assert event.labels["pod"] == "old-3"


def test_an_autoscaler_may_remove_pods_but_a_service_may_not_lose_them_all():
    assert pods(24).stop('{pod=~"old-[0-3]"}', 5).titles() == []
    assert pods(24).stop('{service="s1"}', 5).titles() == ["service=s1 is down: 12 series stopped"]


def test_a_replaced_host_is_quiet_and_a_late_successor_ends_the_problem():
    def replaced(after):
        return Fleet().hosts().stop('{host="db3"}', 5).add(since=5 + after, host="db4", zone="a", env="prod")

    assert replaced(3).titles() == []
    assert [problem.resolution for problem in replaced(30).replay().problems()] == ["recovered"]


def test_half_a_fleet_with_nothing_in_common_is_one_problem():
    fleet = Fleet(20)
    for number in range(400):
        fleet.add([f"metric{number % 7}"], id=str(number))
    assert fleet.stop('{id=~".*[02468]"}', 5).titles() == ["200 of 400 series stopped"]


def test_one_series_or_one_device_that_goes_is_quiet_unless_a_rule_asks():
    fleet = (
        Fleet().hosts().add(host="h1", device="veth0").stop('{device="veth0"}', 5).stop('cpu{host="h9"}', 5)
    )
    assert fleet.titles() == []
    assert len(fleet.titles(rules=[{"match": 'cpu{host="h9"}', "no_data": "5m"}])) == 1


def test_no_data_0_keeps_a_host_quiet():
    assert Fleet().hosts().stop('{host="db3"}', 5).titles(rules=[{"no_data": "0"}]) == []


def test_an_outage_of_the_whole_input_misses_only_the_host_that_does_not_return():
    fleet = Fleet(90).hosts().stop("*", 5, 40)
    assert fleet.titles() == []
    assert fleet.stop('{host="db3"}', 5).titles() == ["host=db3 is down: 4 series stopped"]


def test_a_host_that_is_off_every_night_is_missed_only_once():
    day = DAY // MINUTE
    fleet = Fleet(3 * day).add(host="server").add(host="till")
    for night in range(3):
        fleet.stop('{host="till"}', night * day + 300, 14 * 60)
    assert [title for title in fleet.titles() if "stopped" in title] == [
        "host=till is down: 4 series stopped"
    ]


def test_a_host_that_misses_its_own_timetable_pages_but_not_at_the_weekend():
    day = DAY // MINUTE
    fleet = Fleet(9 * day).add(["cpu"], host="server").add(["cpu", "memory"], host="till")
    for night, length in enumerate([14, 14, 14, 14, 62, 0, 0, 20]):
        fleet.stop('{host="till"}', night * day + 15 * 60, length * 60)
    first_night, late = [p for p in fleet.replay().problems() if "stopped" in p.title]
    assert (late.title, late.severity) == ("host=till is down: 2 series stopped", "critical")
    assert (late.starts_at - first_night.starts_at).days == 7 and late.resolution == "recovered"


def test_a_replaced_worker_is_quiet_whatever_its_label_is_called():
    fleet = Fleet().hosts(4).add(worker="a", service="mail").add(worker="b", service="mail")
    assert fleet.stop('{worker="a"}', 5).titles() == ["worker=a is down: 4 series stopped"]
    assert fleet.add(since=5, worker="c", service="mail").titles() == []


def test_a_fault_whose_series_is_dropped_has_recovered():
    fleet = Fleet().hosts(4).add(["app_restarts"], level=1, noise=0, host="h1")
    replay = fleet.set("app_restarts", 150, 5).stop("app_restarts", 10).replay()
    assert [(p.severity, p.resolution) for p in replay.problems()] == [("warning", "recovered")]


def test_a_replaced_instance_is_quiet_although_its_successor_has_no_errors_yet():
    fleet = Fleet().hosts(4).add(instance="a", job="till").add(["e1", "e2"], instance="a", job="till")
    assert fleet.stop('{instance="a"}', 5).add(since=5, instance="b", job="till").titles() == []
