"""Who is hurt and the reach of a verdict, on a real daemon."""

import numpy as np
import pytest

from monitor.core.clock import MINUTE
from tests.support.wait import wait_until
from tests.web.world import World

CALM = 300


def test_the_front_page_names_who_is_hurt_and_a_slice_has_its_share_of_the_loss(tmp_path):
    world, random = World(tmp_path), np.random.default_rng(1)
    times, lost = world.end - MINUTE * np.arange(CALM + 10)[::-1], {"card": 900, "paypal": 0, "invoice": 0}
    series = {}
    for method, loss in lost.items():
        for country in ("de", "fr", "us"):
            values = random.normal(1000, 5, len(times))
            values[CALM:] -= loss
            series[f'payments_per_minute{{country="{country}",method="{method}"}}'] = times, values
    with world:
        world.send(series)
        hurt = wait_until(lambda: len(found := world.get("status")["hurt"]) == 3 and found)
        problem = world.get(f"problems/{hurt[0]['problem']}")
    assert {(each["labels"]["method"], each["role"]) for each in hurt} == {("card", "traffic")}
    assert all("below usual" in each["worst"] for each in hurt)
    assert problem["suspects"][0]["labels"] == {"method": "card"}
    assert problem["share"] == {
        "metric": "payments_per_minute",
        "direction": "down",
        "share": pytest.approx(1, abs=0.02),
    }


def test_a_verdict_on_a_large_problem_is_previewed_given_and_withdrawn_as_one(tmp_path):
    world, random = World(tmp_path), np.random.default_rng(1)
    times = world.end - MINUTE * np.arange(CALM + 200)[::-1]
    keys = [f'load{{host="h{number}",zone="{"a" if number < 70 else "b"}"}}' for number in range(90)]
    values = random.normal(50, 1, (len(keys), len(times)))
    values[:70, CALM : CALM + 10] += 400
    values[:70, CALM + 150 : CALM + 160] += 400

    def send(part):
        world.send({key: (times[part], own[part]) for key, own in zip(keys, values, strict=True)})

    def ended():
        return world.get("problems", status="resolved", sort="size")["problems"]

    with world:
        send(slice(CALM + 100))
        (problem,) = wait_until(lambda: [p for p in ended() if p["size"] >= 70])
        unlisted = set(keys[:70]) - {m["series"] for m in world.get(f"problems/{problem['id']}")["members"]}
        assert problem["id"] in [each["id"] for each in world.get("problems", q=unlisted.pop())["problems"]]

        reach = world.get("feedback/reach", incident=problem["id"], verdict="wrong")
        assert (reach["total"], reach["siblings"]) == (problem["size"], ["load{host,zone}"])
        assert world.get("feedback")["verdicts"] == []
        given = world.post("feedback", incident=problem["id"], verdict="wrong")["verdicts"]
        assert {verdict["series"] for verdict in given} >= set(keys[:70])

        send(slice(CALM + 100, None))
        wait_until(lambda: keys[0] in [n["series"] for n in world.get("notifications")["notifications"]])
        span = {"series": keys[0], "start": times[CALM + 150], "end": times[CALM + 159]}
        wait_until(lambda: "feedback" in world.get("series/chart", **span)["points"]["state"])
        world.delete(f"feedback/{given[-1]['id']}")
        assert world.get("feedback")["verdicts"] == []
