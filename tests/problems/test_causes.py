"""Series that belong together without a label in common, and the suspect that a problem names."""

from itertools import product

import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.core.sightings import SKETCH
from monitor.engine.engine import Engine
from monitor.problems.evidence import cosine
from tests.notify.rig import receiver
from tests.problems.fleet import Fleet, heard

CHAT = {"receivers": [receiver("slack")]}
SERVICES = ("db", "cart", "login", "billing", "search", "mail")


def callers(wobble, minutes=1000):
    """`cart`, `login` and `billing` wait for `db`, which becomes slow 40 minutes before the end."""
    fleet, random = Fleet(minutes), np.random.default_rng(1)
    wait = 20 * random.lognormal(0, wobble, fleet.length)
    wait[-40:-10] *= 20
    for service, queries in zip(SERVICES, (1, 1, 2, 3, 0, 0), strict=True):
        name = "query_latency" if service == "db" else f"{service}_latency"
        fleet.add([name], level=1 if service == "db" else 100, noise=0.03, service=service).add(
            ["cpu"], service=service
        )
        fleet.values[f'{name}{{service="{service}"}}'] += queries * wait
    return fleet


def told(fleet, **settings):
    return [problem for problem in fleet.replay(**settings).problems() if problem.severity != "info"]


def test_services_that_wobble_with_a_database_are_one_problem_that_names_it():
    (problem,) = told(callers(wobble=0.1))
    assert problem.size == 4 and problem.title.startswith("db: queries take ")
    assert problem.suspects[0].labels == {"service": "db"}
    assert "the others usually move with it" in problem.suspects[0].why


def test_without_a_common_wobble_it_takes_depends_on():
    assert len(told(callers(wobble=0.0))) > 1
    edge = {"match": '{service=~"cart|login|billing"}', "on": '{service="db"}'}
    (problem,) = told(callers(wobble=0.0), depends_on=[edge])
    assert problem.suspects[0].labels == {"service": "db"} and "depend on it" in problem.suspects[0].why


def test_an_unrelated_fault_in_the_same_minute_stays_apart():
    problems = told(callers(wobble=0.1).scale('cpu{service="mail"}', 5, 960, 30))
    assert sorted(problem.suspects[0].labels["service"] for problem in problems) == ["db", "mail"]


@pytest.mark.parametrize("correlation", [-0.8, 0.0, 0.5, 0.9])
def test_the_cosine_of_two_sketches_is_about_the_correlation_of_their_residuals(correlation):
    fleet, random = Fleet(2000), np.random.default_rng(2)
    one, other = random.normal(size=(2, fleet.length))
    fleet.values = {"a": 100 + one, "b": 100 + correlation * one + np.sqrt(1 - correlation**2) * other}
    sightings = Engine(Settings()).process(fleet.scale("*", 9, 1999).batch()).sightings
    sketches = {
        key: np.frombuffer(cells, np.int8) * 1.0 for _, kind, key, cells in sightings if kind == SKETCH
    }
    assert cosine(sketches["a"], sketches["b"]) == pytest.approx(correlation, abs=0.2)


@pytest.mark.parametrize(
    ("matcher", "suspect"),
    [
        ('{method="paypal"}', {"method": "paypal"}),
        ('{country="fr"}', {"country": "fr"}),
        ('{method="card",country="de"}', {"country": "de", "method": "card"}),
    ],
)
def test_a_slices_suspect_is_the_fewest_labels_that_explain_it(matcher, suspect):
    fleet = Fleet()
    for country, method in product(["de", "fr", "us", "jp", "se"], ["card", "paypal", "invoice"]):
        fleet.add(
            ["payments_failed_ratio"], level=0.03, noise=0.1, country=country, method=method, env="prod"
        )
    (problem,) = told(fleet.scale(matcher, 20, 5, 20))
    assert problem.suspects[0].labels == suspect and "% of payments fail, usually 3%" in problem.title


def test_a_release_that_spreads_region_by_region_is_one_problem():
    fleet = Fleet(90)
    for service, region in product(SERVICES, "abcd"):
        fleet.add(["latency", "cpu"], service=service, region=region)
    for number, region in enumerate("abcd"):
        fleet.scale(f'latency{{service="cart",region="{region}"}}', 5, 5 + 15 * number, 70 - 15 * number)
    (problem,) = told(fleet)
    assert problem.suspects[0].labels == {"service": "cart"}


def test_a_new_fault_does_not_vanish_into_an_old_problem():
    fleet = Fleet(90).hosts(8).set('memory{host="h7"}', 200, 2).set('cpu{host="h7"}', 900, 2, 4)
    fleet.set('cpu{host="h7"}', 3000, 20, 10).set('cpu{host="h6"}', 900, 50, 10)
    minutes = [
        (minute, each.suspects[0].labels["host"])
        for minute, each in heard(fleet.replay(alerts=CHAT), "slack")
    ]
    assert any(20 <= minute <= 26 and host == "h7" for minute, host in minutes)
    assert any(50 <= minute <= 56 and host == "h6" for minute, host in minutes)


def test_traffic_that_moves_to_another_host_is_no_outage():
    fleet = (
        Fleet()
        .hosts(8)
        .add(["queries"], level=1000, host="a", service="db")
        .add(["queries"], level=50, host="b", service="db")
    )
    fleet.scale('queries{host="a"}', 0.05, 5).scale('queries{host="b"}', 20, 5)
    assert [problem.severity for problem in told(fleet)] == ["warning"]
    assert [problem.severity for problem in told(fleet.scale('queries{host="b"}', 0.05, 5))] == ["critical"]
