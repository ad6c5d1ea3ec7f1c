"""One problem for one cause."""

import pytest

from benchmarks.problems import measure, plant
from monitor.core.clock import SECOND
from monitor.problems import assign, moves
from tests.problems.fleet import Fleet


def test_two_causes_in_one_minute_stay_two_and_each_names_its_scope():
    fleet = Fleet().hosts().set('errors{service="payments"}', 900, 5, 8).set('{host="db3"}', 900, 5, 8)
    replay = fleet.replay()
    db3, payments = sorted(replay.problems(), key=lambda problem: problem.size)
    assert (payments.title, payments.size) == ("errors up on 6 of 6 hosts with service=payments", 6)
    assert payments.scope == {"__name__": "errors", "env": "prod", "service": "payments"}
    assert db3.title.startswith("latency on db3: requests take ") and db3.suspects[0].labels == {
        "host": "db3"
    }
    for event in replay.events:
        assert event.problem == (db3 if event.labels["host"] == "db3" else payments).id
    assert (db3.status, db3.resolution, db3.firing) == ("resolved", "recovered", 0)


@pytest.mark.parametrize(
    "faults",
    [
        [('cpu{host="h7"}', 5), ('latency{host="h8"}', 5)],
        [('{host="h7"}', 5), ('{host="h8"}', 5)],
        [('latency{zone="b"}', 5), ('cpu{host="h8"}', 6)],
        [('latency{zone="b"}', 5), ('latency{host="h8"}', 5)],
        [('cpu{host="h7"}', 5), ('cpu{host="h13"}', 15)],
    ],
)
def test_time_alone_joins_nothing(faults):
    fleet = Fleet().hosts()
    for matcher, at in faults:
        fleet.set(matcher, 900, at, 20)
    assert len(fleet.titles()) == 2


def test_series_that_move_in_opposite_ways_are_apart():
    fleet = Fleet().hosts().set('cpu{host=~"h7|h8|h9|h10"}', 900, 5, 9).set('cpu{host=~"h2[0-3]"}', 1, 5, 9)
    assert sorted(fleet.titles()) == ["cpu down on 4 of 41 hosts", "cpu up on 4 of 41 hosts"]


def test_a_cause_that_spreads_is_one_problem_that_says_what_moved_first_and_what_else_moved():
    fleet = (
        Fleet().hosts().set('latency{host="h2"}', 900, 5, 20).set('latency{service="payments"}', 900, 7, 18)
    )
    fleet.set('errors{service="payments"}', 900, 9, 16).set('cpu{host=~"h3|h30"}', 900, 8, 3)
    (problem,) = fleet.replay(rules=[{"match": "cpu", "for": "1h"}]).problems()
    assert (problem.size, problem.scope) == (12, {"env": "prod", "service": "payments"})
    assert problem.first == problem.members[0].series and 'host="h2"' in problem.first
    assert 'cpu{env="prod",host="h3",service="payments",zone="d"}' in problem.related
    assert not [key for key in problem.related if "payments" not in key]


def test_members_that_waited_to_fire_leave_room_for_related_series(monkeypatch):
    monkeypatch.setattr(moves, "_MOST_RELATED", 5)
    fleet = Fleet().hosts().set('{__name__!="memory",service="payments"}', 900, 5, 20)
    rules = [{"match": "cpu", "for": "2m"}, {"match": "memory", "for": "1h"}]
    fleet.set('memory{host="h5"}', 900, 9, 3)
    (problem,) = fleet.replay(rules=rules).problems()
    assert problem.related == ['memory{env="prod",host="h5",service="payments",zone="b"}']


def test_a_muted_series_is_related_by_a_single_point():
    fleet = Fleet().hosts(4).set('latency{host="h2"}', 900, 5, 20).set('cpu{host="h2"}', 900, 5, 1)
    (problem,) = fleet.replay(rules=[{"match": "cpu", "mute": True}]).problems()
    assert problem.related == ['cpu{env="prod",host="h2",service="payments",zone="c"}']


def test_a_whole_fleet_is_one_problem():
    assert Fleet().hosts().set("*", 900, 5, 5).set("cpu", 1, 5, 5).replay().problems()[0].size == 164


def test_graphite_paths_stand_for_labels():
    fleet = Fleet()
    for host in range(30):
        fleet.add([f"servers.web{host}.{metric}" for metric in ("cpu", "load", "disk")])
    fleet.set("servers.web3.*", 900, 5, 5).stop("servers.web7.*", 5)
    assert fleet.titles() == [
        "servers.web7.* is down: 3 series stopped",
        "3 of 3 series with servers.web3.* are anomalous: cpu up, disk up, load up",
    ]


def test_one_exporter_for_several_services_is_no_common_cause():
    fleet = Fleet()
    for number in range(20):
        fleet.add(instance="exporter:8080", deployment=f"d{number}")
    assert len(fleet.set('cpu{deployment="d1"}', 900, 5).set('errors{deployment="d2"}', 900, 6).titles()) == 2


def test_alerts_are_sent_even_if_grouping_breaks(monkeypatch, caplog):
    monkeypatch.setattr(assign, "Evidence", None)
    events = Fleet().hosts(8).set('{host="db3"}', 900, 5).replay().events
    assert [event.status for event in events] == ["firing"] * 4 and "could not be grouped" in caplog.text


def test_a_small_run_of_the_benchmark_groups_hosts_that_are_scraped_apart():
    figures = measure(plant(5, hosts=24, causes=7, noise=10, scrape_spread=59 * SECOND))
    assert figures["Causes that alerted"] >= 6
    assert figures["Pairwise F1"] >= 0.8 and figures["Opening notifications a cause"] <= 1.5
