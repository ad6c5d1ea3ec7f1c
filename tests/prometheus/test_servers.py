"""Answers in the words of Thanos, Mimir and Prometheus 3, from a stand-in."""

import json
from itertools import count
from urllib.parse import parse_qs, urlsplit

import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import MINUTE
from monitor.core.errors import MonitorError
from monitor.prometheus.client import Client
from tests.support.webhook import Reply, Webhook

THANOS = "expanding series: proxy Series(): rpc error: code = Aborted desc = "
TOO_LARGE = [
    (400, "the total query time range exceeds the limit (query length: 2h, limit: 10m)"),
    (422, THANOS + "rpc error: code = ResourceExhausted desc = exceeded bytes limit: limit 1 violated"),
]


def client_of(server, **options):
    source = parse_settings({"prometheus": {"url": server.url, "queries": ["up"], **options}}).prometheus
    return Client(source, retry=False)


def matrix(*result, **extra):
    return Reply(body=json.dumps({"data": {"result": result}, **extra}).encode())


def refusal(status, error):
    return Reply(status, body=json.dumps({"errorType": "execution", "error": error}).encode())


@pytest.mark.parametrize(("status", "error"), TOO_LARGE)
def test_a_span_that_is_too_large_is_halved(webhook, status, error):
    def answer(request):
        asked = parse_qs(urlsplit(request.path).query)
        start, end = (round(float(asked[name][0])) for name in ("start", "end"))
        values = [[second, "1"] for second in range(start, end + 1, 60)]
        return refusal(status, error) if end - start > 600 else matrix({"metric": {}, "values": values})

    webhook.reply, skipped = answer, []
    with client_of(webhook) as client:
        (trace,) = client.traces("up", 0, 120 * MINUTE, MINUTE, skipped.append)
    assert trace.time.tolist() == list(range(0, 121 * MINUTE, MINUTE)) and not skipped


def test_a_store_that_fails_is_an_outage_and_no_step_is_skipped(webhook):
    webhook.reply, skipped = refusal(422, THANOS + "No StoreAPIs matched for this query"), []
    with client_of(webhook) as client, pytest.raises(MonitorError, match=r"a store behind .* No StoreAPIs"):
        client.traces("up", 0, 9 * MINUTE, MINUTE, skipped.append)
    assert not skipped


def test_much_advice_is_no_partial_answer(webhook):
    advice = ["PromQL warning: bucket label is missing"] * 10 + ["3 more warning annotations omitted"]
    webhook.reply = matrix({"metric": {}, "values": [[0, "1"]]}, warnings=advice)
    with client_of(webhook) as client:
        assert len(client.traces("up", 0, 0, MINUTE)) == 1


def test_a_computed_native_histogram_gives_its_mean(webhook):
    histograms = [[0, {"count": "4", "sum": "1"}], [60, {"count": "0", "sum": "0"}]]
    webhook.reply = matrix({"metric": {"job": "a"}, "histograms": histograms})
    with client_of(webhook) as client:
        (trace,) = client.traces("rate(rpc_seconds[5m])", 0, MINUTE, MINUTE)
    assert (trace.labels, trace.time.tolist(), trace.value.tolist()) == ({"job": "a"}, [0], [0.25])


def test_a_token_that_is_refused_is_renewed_but_not_at_every_request(webhook, monkeypatch):
    now, valid, tokens = [0], ["Bearer 1"], count(1)
    monkeypatch.setattr("monitor.config.oauth.steady_clock", lambda: now[0])
    webhook.reply = lambda request: matrix() if request.headers["Authorization"] in valid else 401

    def grant(request):
        return Reply(body=json.dumps({"access_token": str(next(tokens)), "expires_in": 3600}).encode())

    with Webhook(grant) as provider:
        oauth = {"token_url": provider.url, "client_id": "me", "client_secret": "hush"}
        with client_of(webhook, oauth=oauth) as client:
            assert client.traces("up", 0, 0, MINUTE) == []
            now[0], valid[0] = MINUTE, "Bearer 2"
            assert client.traces("up", 0, 0, MINUTE) == []
            valid.clear()
            for _ in range(3):
                with pytest.raises(MonitorError, match="refused the login"):
                    client.traces("up", 0, 0, MINUTE)
        assert next(tokens) == 3
