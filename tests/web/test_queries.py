"""What the API says of series and incidents."""

import threading
from dataclasses import astuple

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE, to_datetime, wall_clock
from monitor.core.delivery import Silence, Standing
from monitor.core.matcher import Matcher
from monitor.core.scores import Description, Result, State
from monitor.demo.fleet import Shop
from monitor.engine.engine import Engine
from monitor.web import search
from tests.web.samples import MATCHERS, NOW, SEARCHED, Site, alone, event, scored


@pytest.fixture
def site():
    return Site(rules=[{"match": "cpu", "direction": "up", "for": "5m"}, {"match": "junk", "ignore": True}])


@pytest.fixture
def client(site):
    with site.serving() as client:
        yield client


def keys_found(client, **parameters):
    return [line["series"] for line in client.get("/api/v1/series", params=parameters).json()["series"]]


def test_a_matcher_finds_what_it_would_select_in_a_rule(site, client):
    site.update(scored(SEARCHED))
    for text in MATCHERS:
        assert keys_found(client, q=text, sort="name") == sorted(filter(Matcher(text).matches_key, SEARCHED))
    assert keys_found(client, match="cp") == [] != keys_found(client, q="cp")


def test_a_whole_word_comes_before_a_higher_score(site, client):
    site.update(scored(['cpu{host="web-10"}', 'cpu{host="web-1"}'], score=[0.9, 0.1]))
    assert keys_found(client, q="host=web-1") == ['cpu{host="web-1"}', 'cpu{host="web-10"}']
    site.update(
        Result(events=[event('cpu{host="web-10"}', score=9.0), event('cpu{host="web-1"}', score=2.0)])
    )
    assert client.get("/api/v1/incidents?q=host=web-1").json()["incidents"][0]["labels"] == {"host": "web-1"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpu{host=", "not a matcher"),
        ('{a=~"(x|xx)+y"}', "takes too long"),
        ('{a=~"(x{999}){999}"}', "too costly"),
    ],
)
def test_a_bad_or_slow_matcher_is_refused(site, client, monkeypatch, text, cause):
    monkeypatch.setattr(search, "_SECONDS", 0.05)
    site.update(scored(f'cpu{{a="{"x" * 90}yz"}}'))
    response = client.get("/api/v1/series", params={"q": text})
    assert (response.status_code, cause in response.json()["error"]) == (400, True)


def test_stopped_and_ignored_series_are_found_with_their_true_reason(site, client):
    site.update(scored(["old", "new"]))
    site.update(Result(retired=["old"], ignored=["junk"]))
    assert keys_found(client) == ["new"]
    assert (keys_found(client, q="old"), keys_found(client, state="ignored")) == (["old"], ["junk"])
    why = {key: client.get(f"/api/v1/series/detail?series={key}").json()["why"][0] for key in ("old", "junk")}
    assert "No point has arrived" in why["old"] and "`ignore`" in why["junk"]


def test_incidents_are_filtered_and_sorted_by_their_peak_and_not_their_first_score(site, client):
    for key, first, peak in (("cpu_a", 1.1, 367), ("cpu_b", 5, 6), ("disk", 9, 999)):
        result = scored(key, NOW + np.arange(3), [first, peak, 2], firing=True)
        result.events = [event(key, score=first)]
        site.update(result)

    def listed(status):
        incidents = client.get(f"/api/v1/incidents?status={status}&q=cpu&sort=peak").json()["incidents"]
        return [(incident["series"], incident["peak_score"]) for incident in incidents]

    assert listed("firing") == [("cpu_a", 367), ("cpu_b", 6)]
    site.update(Result(events=[event("cpu_a", "resolved", peak_score=400.0)]))
    site.update(Result(events=[event("cpu_b", "resolved", at=NOW + HOUR, peak_score=6.0)]))
    assert listed("resolved") == [("cpu_a", 400), ("cpu_b", 6)]


def test_a_pipeline_alert_is_counted_and_named(site, client):
    site.update(Result(events=[event("p", kind="pipeline", summary="Kafka is away.")]))
    status = client.get("/api/v1/status").json()
    assert (status["firing"], status["troubles"]) == (1, ["Kafka is away."])


def test_search_finds_every_word_and_puts_the_worst_first(site, client):
    keys = [
        'cpu{host="Web-1"}',
        'cpu{host="web-2"}',
        'cpu{host="web-3"}',
        'cpu{host="db"}',
        'disk{host="web-1"}',
    ]
    site.live.update(scored(keys, score=[0.1, 0.2, 3, 0.4, 0.5], firing=[False, True, False, False, False]))

    def found(**parameters):
        answer = client.get("/api/v1/series", params=parameters).json()
        return answer["total"], [keys.index(line["series"]) for line in answer["series"]]

    assert found(q="CPU host=web") == (3, [1, 2, 0])
    assert found(q=keys[0]) == (1, [0])
    assert found(offset=2, limit=2) == (5, [4, 3])
    assert found(state="firing") == (1, [1])
    assert found(q="cpu", state="anomalous") == (1, [2])
    assert found(q=".*") == (0, [])


def test_incidents_come_gravest_first_and_say_if_they_are_silenced(site, client):
    events = [event("a"), event("b", severity="critical"), event("p", kind="pipeline"), event("c")]
    site.update(Result(events=[*events, event("c", "resolved", at=NOW + HOUR)]))
    site.alerting.silence(Matcher("a"), HOUR, "")
    firing = client.get("/api/v1/incidents").json()["incidents"]
    assert [(i["series"], i["silenced"]) for i in firing] == [("p", False), ("b", False), ("a", True)]
    (ended,) = client.get("/api/v1/incidents?status=resolved").json()["incidents"]
    assert (ended["series"], ended["ends_at"], ended["resolution"]) == (
        "c",
        "2027-01-15T09:00:00Z",
        "recovered",
    )


def test_a_series_says_why_it_does_not_page(site, client):
    site.live.update(scored("cpu", value=0, score=4, state=State.WRONG_DIRECTION))
    history = NOW + HOUR * np.arange(-2, 1)
    site.models["cpu"] = Description(MINUTE, (DAY,), False, 9000, history, np.array([np.nan, 11, 12]))
    detail = client.get("/api/v1/series/detail?series=cpu").json()
    assert detail["why"] == [State.WRONG_DIRECTION.reason]
    assert detail["rule"] == {"direction": "up", "for": "5m"}
    assert detail["model"] == {"step": "1m", "seasons": ["1d"], "counter": False, "points": 9000, "unit": ""}
    assert detail["history"] == {"time": history[:2].tolist(), "value": [None, 11]}
    assert client.get("/api/v1/series/detail?series=other").status_code == 404


def test_a_firing_series_says_who_was_told(site, client):
    fired = event("cpu", summary="It spiked.")
    site.live.update(Result(events=[fired]))
    site.server.reconfigure(parse_settings({"alerts": {"webhook": "https://pager.invalid/"}}))
    notified = {"slack": "sent", "pager": "failed"}
    site.alerting.standing[fired.id] = Standing(problem="p", severity="warning", notified=notified)
    site.alerting.silence(Matcher("c*"), HOUR, "")
    assert client.get("/api/v1/series/detail?series=cpu").json()["why"] == [
        "It spiked.",
        "No point has arrived since the monitor started. Its next one is judged.",
        "Sent to slack.",
        "Silenced until 2027-01-15 09:00 UTC by c*.",
    ]


def test_a_scheduled_silence_silences_nothing_yet(site, client):
    site.update(Result(events=[event("cpu")]))
    times = {"starts_at": to_datetime(wall_clock() + DAY), "ends_at": to_datetime(wall_clock() + 2 * DAY)}
    site.alerting.active.append(Silence(id="1", matcher="cpu", **times))
    detail = client.get("/api/v1/series/detail?series=cpu").json()
    assert not detail["incidents"][0]["silenced"]
    assert next(text for text in detail["why"] if "ilenced" in text).startswith("To be silenced from")


def test_an_alert_has_and_sorts_by_its_present_severity_and_peak(site, client):
    slight, grave = event("a", score=50.0), event("b", score=2.0)
    site.update(Result(events=[slight, grave]))
    site.alerting.standing = {
        slight.id: Standing(problem="p", severity="info"),
        grave.id: Standing(problem="q", severity="critical", peak_score=9.0),
    }
    for status in ("firing", "resolved"):
        listed = client.get("/api/v1/incidents", params={"status": status, "sort": "gravity"}).json()
        seen = [(i["series"], i["severity"], i["peak_score"], i["problem"]) for i in listed["incidents"]]
        assert seen == [("b", "critical", 9, "q"), ("a", "info", 50, "p")]
        site.update(Result(events=[event(key, "resolved") for key in "ab"]))


def test_a_limit_shows_its_latest_forecast(site, client):
    for at, left in ((NOW, 4 * HOUR), (NOW + HOUR, 29 * MINUTE)):
        forecast = event("disk", kind="limit", at=at, shape="forecast", reaches_at=to_datetime(at + left))
        site.update(Result(events=[forecast]))
        site.recorder.flush()
    (shown,) = client.get("/api/v1/incidents").json()["incidents"]
    assert (shown["at"], shown["reaches_at"]) == ("2027-01-15T09:00:00Z", "2027-01-15T09:29:00Z")
    assert site.recorder.archive.incidents([forecast.id])[0].firing == forecast


def test_every_kind_of_model_can_be_sent_to_another_replica():
    rules = [{"match": "payments_total", "categories": ["method"]}]
    groups, fleets = [{"name": "web", "match": '{host="web-1"}'}], [{"name": "all", "match": "cpu_percent"}]
    engine = Engine(parse_settings({"rules": rules, "groups": groups, "fleets": fleets}))
    keys = engine.process(Shop(NOW, NOW - 3 * HOUR).until(NOW)).keys
    for key in keys:
        (sent,), _ = alone(engine.describe)(key)
        np.testing.assert_equal(sent and astuple(sent), (own := engine.describe(key)) and astuple(own))
    assert any(each.channels for each in filter(None, map(engine.describe, keys)))


def test_text_with_braces_but_no_test_is_words(site, client):
    site.update(scored(['hits{route="GET /api/{id}"}', "other"]))
    assert keys_found(client, q="GET /api/{id}") == ['hits{route="GET /api/{id}"}']


def test_a_spark_breaks_where_points_are_missing(site, client):
    site.update(scored("a", NOW + MINUTE * np.array([0, 1, 2, 3, 7, 8]), value=np.arange(6)))
    assert client.get("/api/v1/series").json()["series"][0]["spark"] == [0, 1, 2, 3, None, None, None, 4, 5]


def test_reading_while_series_churn_never_mixes_them_up(site, client):
    stop = threading.Event()

    def churn():
        step = 0
        while not stop.wait(0.001):
            numbers = np.arange(step * 300, step * 300 + 900)
            result = scored([f"s{n}" for n in numbers], NOW + step, value=numbers)
            result.retired = result.keys[:300:2] + [f"s{n - 1500}" for n in numbers[:300]]
            site.live.update(result)
            step += 1

    site.live.update(scored("s0", value=0))
    writer = threading.Thread(target=churn)
    writer.start()
    try:
        pages = [client.get("/api/v1/series?limit=200").json()["series"] for _ in range(10)]
    finally:
        stop.set()
        writer.join()
    lines = [line for page in pages for line in page]
    assert len(lines) > 200
    assert all({line["value"], *line["spark"]} == {int(line["series"][1:])} for line in lines)
