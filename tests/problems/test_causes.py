"""Series that belong together without a label in common, and the suspect that a problem names."""

import json
from itertools import product

import numpy as np
import pytest
import yaml

from monitor.backtest.paging import Paging, with_a_chat
from monitor.config.settings import Settings
from monitor.core.clock import MINUTE
from monitor.core.feedback import Verdict
from monitor.core.sightings import SKETCH
from monitor.engine.engine import Engine
from monitor.problems.evidence import cosine
from tests.notify.rig import receiver
from tests.problems.fleet import QUIET, Fleet, heard
from tests.support.replay import command
from tests.support.signals import MONDAY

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


def shop(minutes=60):
    fleet = Fleet(minutes).add(["broker_up"], level=1, noise=0, job="broker", instance="mq:9419")
    fleet.add(["connections", "queue_depth", "channels", "memory"], job="broker", instance="mq:9419")
    for service in SERVICES:
        fleet.add(["latency", "cpu"], service=service).add(["error_ratio"], level=0.002, service=service)
    return fleet


def test_what_fails_just_after_a_lone_server_dies_is_one_problem_with_it():
    fleet = shop().scale("broker_up", 0, 5, 25).stop('{__name__!="broker_up",job="broker"}', 5, 25)
    fleet.scale('error_ratio{service="cart"}', 300, 6, 24).scale('error_ratio{service="mail"}', 200, 7, 23)
    (problem,) = told(fleet)
    assert problem.size == 7 and problem.title.startswith("broker on mq:9419 is down")


@pytest.mark.parametrize(("metric", "times"), [("latency", 6), ("error_ratio", 200)])
def test_two_services_with_one_symptom_and_nothing_else_in_common_stay_two(metric, times):
    problems = told(shop().scale(f'{metric}{{service=~"cart|mail"}}', times, 5, 20))
    assert sorted(problem.suspects[0].labels["service"] for problem in problems) == ["cart", "mail"]


@pytest.mark.parametrize(("queue", "problems"), [("mail", 1), ("thumbnails", 2)])
def test_a_series_that_names_a_service_belongs_with_it(queue, problems):
    fleet = shop().add(["backlog"], queue=f"{queue}-out").add(["backlog"], queue="audit")
    fleet.scale('cpu{service="mail"}', 0.1, 5, 30).scale('backlog{queue=~".*-out"}', 9, 6, 29)
    assert len(told(fleet)) == problems


def test_harm_that_goes_from_cell_to_cell_is_one_problem():
    fleet = Fleet(90)
    for number in range(8):
        fleet.add(["error_ratio"], level=0.002, cell=f"c{number}").add(["cpu"], cell=f"c{number}")
    for number in range(4):
        fleet.scale(f'error_ratio{{cell="c{number}"}}', 100, 5 + 15 * number, 70 - 15 * number)
    assert [problem.size for problem in told(fleet)] == [4]


def test_load_that_reaches_a_services_hosts_one_by_one_is_one_problem_that_names_the_service():
    fleet = Fleet(120).hosts(24, ["cpu", "memory", "disk"])
    for number in range(6):
        fleet.scale(f'{{__name__!="disk",host="h{number}"}}', 3, 5 + 12 * number, 100 - 12 * number)
    replay = fleet.replay(alerts=CHAT)
    assert [each.change for _, each in heard(replay, "slack")].count("opened") == 1
    assert replay.problems()[0].suspects[0].labels == {"service": "payments"}


def test_the_load_that_a_dead_hosts_peers_take_on_is_part_of_its_problem():
    fleet = Fleet(90).hosts(24, ["up", "requests"]).scale("up", 0.01, -QUIET)
    for key in fleet.values:
        fleet.values[key] = np.round(fleet.values[key]) if key.startswith("up") else fleet.values[key]
    fleet.scale('up{host="h0"}', 0, 5, 70).scale('requests{host=~"h1|h2"}', 2, 30, 45)
    assert [problem.size for problem in told(fleet)] == [3]


def test_one_failing_pod_is_named_beside_its_service():
    fleet = Fleet()
    for app, pod, (code, rate) in product(SERVICES[:3], "abcd", [("200", 600), ("500", 1)]):
        fleet.add(["http_requests_total"], level=rate, app=app, pod=f"{app}-{pod}", code=code)
    fleet.scale('{pod="cart-b",code="500"}', 400, 5, 20)
    fleet.values = {key: np.cumsum(values).round() for key, values in fleet.values.items()}
    (problem,) = told(fleet)
    assert problem.suspects[0].labels == {"app": "cart", "pod": "cart-b"}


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


def holiday(regions, services=SERVICES, fault=("*", 1.0)):
    """What is told on the fourth Tuesday, when some services and regions rest as they do at weekends."""
    fleet, random = Fleet(22 * 1440 + 900), np.random.default_rng(3)
    minutes = np.arange(fleet.length)
    office = np.clip(3 * np.sin(2 * np.pi * (minutes % 1440 - 420) / 1440), 0, 1)
    for service, region in product(SERVICES[:3], "ab"):
        fleet.add(["requests", "cpu"], noise=0.03, service=service, region=region)
        is_off = region in regions and service in services
        rests = (minutes // 1440 % 7 > 4) | ((minutes // 1440 == 22) & is_off)
        load = (1 + np.where(rests, 0.3, 3) * office) * random.lognormal(0, 0.02, fleet.length)
        fleet.scale(f'{{region="{region}",service="{service}"}}', load, -QUIET)
    fleet.scale(*fault, 22 * 1440 + 600, 30)
    fleet.scale("*", np.where(minutes % 10, np.nan, 1), -QUIET)
    return [p for p in told(fleet) if p.starts_at.day == 23]


@pytest.mark.parametrize(("regions", "where"), [("ab", "everywhere"), ("b", "with region=b")])
def test_a_holiday_is_one_warning_that_says_which_day_it_is_like(regions, where):
    (problem,) = holiday(regions)
    assert problem.severity == "warning" and problem.title.startswith(f"traffic is like a Sunday's {where}")


def test_one_service_that_rests_on_a_working_day_is_no_holiday():
    (problem,) = holiday("ab", services=["cart"])
    assert "like" not in problem.title and problem.suspects[0].labels == {"service": "cart"}


def test_an_outage_on_a_holiday_pages():
    (problem,) = [
        problem
        for problem in holiday("ab", fault=('{service="cart"}', 0.1))
        if problem.severity == "critical"
    ]
    assert problem.suspects[0].labels == {"service": "cart"} and "below usual" in problem.title


def test_a_milder_fault_on_a_holiday_is_named():
    problems = holiday("ab", fault=('cpu{service="cart"}', 12))
    assert {"service": "cart"} in [problem.suspects[0].labels for problem in problems]


def test_a_sudden_fall_to_sundays_level_is_no_holiday():
    fleet = Fleet(2 * 1440)
    for service in SERVICES:
        fleet.add(["requests"], service=service)
    fleet.scale("*", 0.3, 600, 240).scale("*", 0.3, 1440 + 700, 30)
    problem = told(fleet)[-1]
    assert (problem.starts_at.day, problem.severity) == (2, "critical") and "like" not in problem.title


@pytest.mark.parametrize(
    ("verdict", "later", "times", "is_told"),
    [
        ("none", "*", 2.2, True),
        ("undone", "*", 2.2, True),
        ("wrong", "*", 2.2, False),
        ("wrong", "*", 5.0, True),
        ("wrong", "cpu", 2.2, True),
        ("wrong", '{__name__=~"cpu|load"}', 2.2, True),
        ("wrong", "requests", 2.2, True),
    ],
)
def test_a_wrong_campaign_holds_back_its_whole_pattern_and_no_part_alone(verdict, later, times, is_told):
    fleet = Fleet(2 * 1440).hosts(8, ["cpu", "load"]).add(["requests"], service="payments")
    later = f'{later}{{service="payments"}}'.replace("}{", ",")
    fleet.scale('{service="payments"}', 2.0, 1440, 30).scale(later, times, 1440 + 600, 30)
    batch, engine, paging = fleet.batch(), Engine(Settings()), Paging(with_a_chat(Settings()), {}, set(), [])
    paging.begin([])
    early = batch.time < MONDAY + (QUIET + 1440 + 200) * MINUTE
    events = paging.follow(engine.process(batch.take(early, int(batch.time[early][-1])))).events
    (campaign,) = [problem for problem in paging.problems() if problem.severity != "info"]
    ends = [event for event in events if event.ends_at and event.problem in (campaign.id, *campaign.merged)]
    verdicts = Verdict.on_problem(campaign.id, ends, "wrong", ends[-1].at)
    if verdict != "none":
        engine.tutor.give(*verdicts)
    if verdict == "undone":
        engine.tutor.withdraw(verdicts[0].id)
    paging.follow(engine.process(batch.take(~early, int(batch.time[-1]))))
    hours = [problem.starts_at.hour for problem in paging.problems() if problem.severity != "info"]
    assert hours == [2] + [12] * is_told
    assert is_told or {"chat": "verdict"} in [problem.notified for problem in paging.problems()]


def test_events_need_no_chosen_field(tmp_path):
    random, lines = np.random.default_rng(4), []
    for second in range(0, 5 * 3600):
        for _ in range(3):
            fields = {
                "country": "abc"[random.integers(3)],
                "method": "xyz"[random.integers(3)],
                "plan": "pq"[second % 2],
            }
            is_bad = second >= 4.5 * 3600 and (fields["country"], fields["method"]) == ("b", "y")
            failed = random.random() < (0.7 if is_bad else 0.02)
            lines.append(json.dumps(fields | {"at": MONDAY // 1000 + second, "failed": failed}))
    events = {
        "name": "orders",
        "timestamp": "at",
        "slices": ["country", "method", "plan"],
        "ratios": {"failed": {"failed": True}},
    }
    (history := tmp_path / "orders.jsonl").write_text("\n".join(lines))
    (config := tmp_path / "monitor.yaml").write_text(yaml.safe_dump({"format": {"events": events}}))
    output = command("replay", history, "--config", config, "--notifications", "-").stdout
    pages = [line for line in map(json.loads, output.splitlines()) if line["severity"] == "critical"]
    assert len({page["problem"] for page in pages}) == 1 and pages[0]["at"] < "2024-01-01T04:35"
    assert pages[-1]["suspects"][0]["labels"] == {"country": "b", "method": "y"}
