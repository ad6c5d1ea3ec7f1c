import socket
import threading
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE, to_datetime
from monitor.core.delivery import Notice
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.core.scores import Description, Result, State
from monitor.web import Health, Server
from tests.web.samples import HOSTILE_KEYS, NOW, Site, event, scored

TOKEN = {"Authorization": "Bearer s3cret"}
CHANGES = [
    ("POST", "/api/v1/silences", {"matcher": "cpu", "for": "2h"}),
    ("POST", "/api/v1/relearn", {"matcher": "cpu"}),
    ("DELETE", "/api/v1/silences/0", None),
]


@pytest.fixture
def site():
    return Site(http={"token": "s3cret"}, rules=[{"match": "cpu", "direction": "up", "for": "5m"}])


@pytest.fixture
def client(site):
    with site.serving() as client:
        yield client


def test_it_listens_on_loopback_unless_told_otherwise():
    assert parse_settings({}).http.address == ("127.0.0.1", 9750)


@pytest.mark.parametrize(
    "http", [{"listen": "9750"}, {"listen": "a:99999"}, {"url": "monitor.example.com"}, {"token": " "}]
)
def test_bad_settings_are_refused(http):
    with pytest.raises(MonitorError, match="at `http`"):
        parse_settings({"http": http})


def test_an_alerts_link_names_its_series():
    http = parse_settings({"http": {"url": "https://example.com/monitor/"}}).http
    for key in HOSTILE_KEYS:
        link = urlsplit(http.series_url(key))
        assert (link.path, parse_qs(link.fragment)) == ("/monitor/", {"series": [key]})


def test_a_taken_port_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        site = Site(http={"listen": listen})
        with pytest.raises(MonitorError, match=f"^cannot listen on {listen}: address already in use;.*$"):
            Server(site.settings, site.live, site.registry, site.hooks)


def test_stopping_frees_the_port_and_the_threads(site):
    before = set(threading.enumerate())
    with site.serving() as client:
        client.get("/healthz")
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    with Site(http={"listen": site.server.address}).serving() as client:
        assert client.get("/healthz").text == "ok\n"


def test_health_tells_what_the_daemon_says(site, client):
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    site.health = Health(live=True, ready=False, detail="no broker answers")
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert client.get("/readyz").text == "no broker answers\n"
    site.health = Health(live=False, ready=False)
    assert client.get("/healthz").status_code == 503


def test_without_a_token_nothing_can_be_changed():
    site = Site()
    with site.serving() as client:
        for method, path, body in CHANGES:
            for headers in ({}, {"Authorization": "Bearer"}, {"Authorization": "Bearer None"}):
                response = client.request(method, path, json=body, headers=headers)
                assert response.status_code == 403
                assert "MONITOR_TOKEN" in response.json()["error"]
    assert site.alerting.active == site.relearned == []


def test_a_wrong_token_changes_nothing(site, client):
    for method, path, body in CHANGES:
        for given in (b"", b"Bearer s3cre", b"Basic s3cret", "Bearer sécret".encode()):
            assert (
                client.request(method, path, json=body, headers={"Authorization": given}).status_code == 401
            )
    assert site.alerting.active == site.relearned == []


def test_the_token_allows_silencing_and_relearning(site, client):
    body = {"matcher": 'cpu{host="a"}', "for": "2h", "comment": "deploy"}
    made = client.post("/api/v1/silences", json=body, headers=TOKEN)
    assert (made.status_code, made.json()["ends_at"]) == (201, "2027-01-15T10:00:00Z")
    assert client.get("/api/v1/silences").json() == {"silences": [made.json()]}
    assert [client.delete("/api/v1/silences/0", headers=TOKEN).status_code for _ in "12"] == [200, 404]
    assert client.post("/api/v1/relearn", json={"matcher": "cpu"}, headers=TOKEN).json() == {"relearned": 3}
    assert site.relearned == [Matcher("cpu")]


def test_a_reload_changes_the_token(site, client):
    site.server.reconfigure(parse_settings({"http": {"token": "new"}}))
    assert client.post("/api/v1/relearn", json={"matcher": "cpu"}, headers=TOKEN).status_code == 401


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "truncated"),
        (b'{"matcher": "\xff"}', "UTF-8"),
        (b'{"matcher": "cpu"}', "`for`"),
        (b'{"matcher": null, "for": "1h"}', "Expected `str`"),
        (b'{"matcher": "cpu{", "for": "1h"}', "not a matcher"),
        (b'{"matcher": "cpu", "for": "soon"}', "not a duration"),
        (b'{"matcher": "cpu", "for": "9999999w"}', "at most 366d"),
    ],
)
def test_a_bad_request_names_its_cause(site, client, body, cause):
    response = client.post("/api/v1/silences", content=body, headers=TOKEN)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert site.alerting.active == []


@pytest.mark.parametrize("query", ["limit=-1", "limit=x", "state=sad", "colour=red"])
def test_a_bad_search_names_its_parameter(client, query):
    response = client.get(f"/api/v1/series?{query}")
    assert response.status_code == 400
    assert query.partition("=")[0] in response.json()["error"]


def test_on_loopback_a_foreign_host_name_is_refused():
    with Site(http={"url": "https://monitor.example.com"}).serving() as client:
        hosts = ("other.example.com", "monitor.example.com", "localhost:9750", "[::1]:9750")
        answers = [client.get("/api/v1/series", headers={"Host": host}).status_code for host in hosts]
    assert answers == [421, 200, 200, 200]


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
    site.live.update(Result(events=[*events, event("c", "resolved", at=NOW + HOUR)]))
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
    assert detail["model"] == {"step": "1m", "seasons": ["1d"], "counter": False, "points": 9000}
    assert detail["history"] == {"time": history[:2].tolist(), "value": [None, 11]}
    assert client.get("/api/v1/series/detail?series=other").status_code == 404


def test_a_firing_series_says_who_was_told(site, client):
    fired = event("cpu", summary="It spiked.")
    site.live.update(Result(events=[fired]))
    site.alerting.trial = False
    for receiver, incident in (("slack", fired.id), ("pager", "another")):
        notice = Notice(
            at=to_datetime(NOW), receiver=receiver, outcome="sent", title="t", incidents=[incident]
        )
        site.alerting.record.append(notice)
    site.alerting.silence(Matcher("c*"), HOUR, "")
    assert client.get("/api/v1/series/detail?series=cpu").json()["why"] == [
        "It spiked.",
        "Sent to slack.",
        "Silenced until 2027-01-15 09:00 UTC by c*.",
    ]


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
