"""Fleets: peers that depart from the rest."""

import numpy as np
import pytest

from monitor.core.clock import MINUTE
from monitor.core.scores import State
from tests.support.composite import FLEET, IGNORE, daily, hosts, play, rows_paged, wander
from tests.support.signals import random

ROWS, START, END = 900, 700, 740


def peer(number):
    return f'latency:peers{{host="{number}"}}'


def fleet(table, *rules):
    return play(hosts(table.shape[1]), table, MINUTE, **FLEET, rules=[IGNORE, *rules])


def steady(peers=30, rows=ROWS):
    return 100 + 2 * random().normal(size=(rows, peers))


@pytest.mark.parametrize("sizes", [np.ones(30), np.linspace(0.5, 2, 30), np.r_[3, np.ones(29)]])
def test_one_slow_host_among_thirty_pages_during_a_surge_and_the_surge_does_not(sizes):
    table = steady() * sizes
    table[START - 10 : END + 10] *= 3
    assert fleet(table).pages() == []
    table[START:END, 7] *= 1.5
    outcome = fleet(table)
    [page] = outcome.pages()
    assert (page.series, page.labels, rows_paged(outcome, MINUTE)) == (peer(7), {"host": "7"}, [START + 2])
    assert f"{peer(7)} has stayed above its 29 peers" in page.summary
    assert page.lower < 300 * sizes[7] < page.upper < page.value
    assert outcome.end_of(page).resolution == "recovered"


def test_a_third_of_the_fleet_cannot_hide_behind_each_other():
    table = steady()
    table[START:END, :10] += 30
    assert {page.series for page in fleet(table).pages()} == set(map(peer, range(10)))


def test_a_slow_drift_pages_before_it_is_learned():
    table = steady()
    table[START:, 0] += 0.15 * np.arange(ROWS - START)
    assert [page.series for page in fleet(table).pages()] == [peer(0)]


def test_a_blip_does_not_page():
    table = steady()
    table[START : START + 2, 0] *= 10
    assert fleet(table).pages() == []


def test_a_flag_that_differs_pages():
    table = np.ones((ROWS, 10))
    table[START:END, 3] = 0
    assert [page.series for page in fleet(table).pages()] == [peer(3)]


def test_a_newcomer_pages_only_if_it_is_unlike_every_peer():
    table = steady()
    table[:START, :2] = np.nan
    table[:, 0] += 50
    assert [page.series for page in fleet(table).pages()] == [peer(0)]


def test_a_peer_that_moves_for_good_pages_once():
    table = steady()
    table[200:, 0] += 30
    outcome = fleet(table)
    [page] = outcome.pages()
    assert outcome.end_of(page).resolution == "new_normal"


def test_a_peer_that_stops_is_resolved_and_retired_while_the_rest_go_on():
    table = steady()
    table[START:END, 0] += 50
    table[END:, 0] = np.nan
    outcome = fleet(table)
    [page] = outcome.pages()
    assert (outcome.end_of(page).resolution, outcome.result.retired) == ("data_stopped", [peer(0)])
    assert len(outcome.rows(key=peer(1))) == ROWS


def test_counters_are_compared_by_their_rates():
    counts = random().poisson(600, (ROWS, 10))
    counts[START:END, 4] //= 2
    totals = counts.cumsum(axis=0) + np.arange(10) * 1e6
    totals[300:, 2] -= totals[300, 2]
    [page] = fleet(totals).pages()
    assert page.series == peer(4) and page.value == pytest.approx(5, rel=0.2)


def test_peers_scraped_at_different_moments_are_compared_all_the_same():
    table = np.full((ROWS * 6, 6), np.nan)
    for host, column in enumerate(steady(6).T):
        table[host::6, host] = column
    table[START * 6 : END * 6, 2] += 50
    outcome = play(hosts(6), table, MINUTE // 6, **FLEET, rules=[IGNORE])
    assert [page.series for page in outcome.pages()] == [peer(2)]
    assert not outcome.result.refused


def test_two_peers_are_too_few_to_judge():
    table = steady(2)
    table[START:END, 0] += 50
    assert set(fleet(table).states(key=peer(0))) == {"learning"}


def test_rules_on_the_metric_and_on_the_fleet_are_honoured():
    table = steady()
    table[START:END, 0] -= 50
    [page] = fleet(table, {"match": "latency:peers", "severity": "critical", "for": "10m"}).pages()
    assert (page.severity, (page.at - page.starts_at).total_seconds()) == ("critical", 600)
    for rule, state in (
        ({"direction": "up"}, "wrong_direction"),
        ({"min_deviation": {"relative": 0.8}}, "too_small"),
        ({"calendar": [{"at": "11:00", "lasts": "2h"}]}, "calendar"),
        ({"sensitivity": 0.05}, "normal"),
    ):
        outcome = fleet(table, {"match": 'latency{host="0"}', **rule})
        assert outcome.pages() == []
        assert set(outcome.states((START + 5) * MINUTE, 10 * MINUTE, peer(0))) == {state}


@pytest.mark.parametrize("peers", [5, 30])
def test_clean_fleets_stay_quiet_for_two_weeks(peers):
    rows, chance = 20_160, random()
    level = (100 + 40 * daily(rows, MINUTE)) * chance.uniform(0.5, 2, peers)
    for table in (
        level + 3 * wander(chance, rows, peers),
        level * chance.lognormal(0, 0.4, level.shape),
        chance.poisson(level / 2000),
    ):
        assert fleet(table).pages() == []


def test_band_score_and_state_agree():
    table = 100 + random().normal(size=(400, 8))
    table[200, 0] += 50  # a blip
    table[[300, 301, 302, 304], 0] += 50
    outcome = play(hosts(8), table, **FLEET, rules=[IGNORE])
    [page] = outcome.pages()
    rows = outcome.rows(key=page.series)[100:]
    outside = (rows["value"] < rows["lower"]) | (rows["value"] > rows["upper"])
    assert page.value > page.upper
    assert (100 + np.flatnonzero(rows["score"] > 1)).tolist() == [302, 304]
    assert [State(state).label for state in rows["state"][outside]] == ["pending"] * 3 + ["anomalous"] * 2


def test_a_peer_that_dies_in_a_frame_left_open_by_an_outage_does_not_fire_again():
    table = steady(6)
    table[START:END, 0] += 100
    table[END - 1, 1] = table[END : END + 60] = table[END:, 0] = np.nan
    events = [(event.series, event.resolution) for event in fleet(table).result.events]
    assert events == [(peer(0), None), (peer(0), "data_stopped")]
