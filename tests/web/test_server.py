import socket
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from monitor.config.load import parse_settings
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.web.backend import Health
from monitor.web.server import Server
from tests.web.samples import HOSTILE_KEYS, Site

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
            Server(site.backend, site.registry)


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
    assert cause in response.json()["error"] and "$" not in response.json()["error"]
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


def test_the_token_has_a_header_of_its_own_for_when_a_proxy_asks_for_a_login(site, client):
    for token, status in (("s3cre", 401), ("s3cret", 200)):
        headers = {"Authorization": "Basic YTpi", "X-Monitor-Token": token}
        assert client.post("/api/v1/relearn", json={"matcher": "cpu"}, headers=headers).status_code == status
    assert site.relearned == [Matcher("cpu")]
