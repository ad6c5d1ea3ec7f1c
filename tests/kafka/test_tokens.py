"""OAUTHBEARER against the real broker, and the tokens for Amazon MSK."""

import base64
import hashlib
import hmac
import json
import os
import sys
import time
from contextlib import closing
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from kafka import KafkaAdminClient

from monitor.config.load import parse_settings
from monitor.core.errors import MonitorError
from monitor.kafka.connect import _shared, _sign, client_options, connect
from tests.support.forked import ForkedMonitor
from tests.support.traffic import steady
from tests.support.webhook import Reply

SECRET = "hunter2+/"


def grant(seconds):
    """A reply with an unsigned token, which the test broker accepts until it expires."""

    def reply(_):
        now = time.time()
        parts = {"alg": "none"}, {"sub": "monitor", "iat": now - 1, "exp": now + seconds}
        token = ".".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") for p in parts)
        return Reply(body=json.dumps({"access_token": token + ".", "expires_in": str(seconds)}).encode())

    return reply


@pytest.fixture
def login(kafka, webhook):
    _shared.cache_clear()
    sasl = {"mechanism": "OAUTHBEARER", "token_url": webhook.url, "client_id": "me", "client_secret": SECRET}
    more = {"scope": "kafka", "extensions": {"logicalCluster": "lkc-1"}}
    return {"brokers": kafka.addresses["SASL_PLAINTEXT"], "sasl": sasl | more}


def test_reading_outlives_its_tokens_and_an_outage_of_the_endpoint(kafka, login, webhook, tmp_path):
    topic, points = kafka.create_topic(), steady("cpu", 20)
    webhook.reply = grant(2)
    kafka.produce(topic, points[:10])
    settings = {"kafka": login | {"topics": topic, "group": topic}, "pipeline": {"lateness": "200ms"}}
    with ForkedMonitor(tmp_path, settings, ["--log-level", "debug"]) as monitor:
        monitor.wait_for("monitor_points_total", 10)
        monitor.until(lambda: len(webhook.accepted()) >= 3, "renewals")
        webhook.reply = 503
        monitor.until(lambda: len(webhook.requests) >= len(webhook.accepted()) + 2, "the token to expire")
        kafka.produce(topic, points[10:])
        webhook.reply = grant(60)
        monitor.wait_for("monitor_points_total", 20)
        assert monitor.logged("answered 503")
        assert "hunter2" not in monitor.log() and "eyJhbGci" not in monitor.log()
    request = webhook.requests[0]
    assert dict(parse_qsl(request.body.decode())) == {"grant_type": "client_credentials", "scope": "kafka"}
    assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"me:hunter2%2B%2F"


def test_clients_share_a_token(login, webhook):
    webhook.reply = grant(600)
    for _ in range(2):
        with closing(connect(KafkaAdminClient, parse_settings({"kafka": login}).kafka)) as admin:
            admin.list_topics()
    assert len(webhook.requests) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (
            Reply(401, body=b'{"error":"invalid_client","error_description":"hunter2"}'),
            "401 with invalid_client",
        ),
        (Reply(body=b"<html>"), "200 with no token"),
        (Reply(body=b'{"access_token":"forged"}'), "the login; check `kafka.sasl`"),
    ],
)
def test_a_login_that_fails_names_its_cause(login, webhook, reply, cause):
    webhook.reply = reply
    with pytest.raises(MonitorError, match=cause) as caught:
        connect(KafkaAdminClient, parse_settings({"kafka": login | {"timeout": "2s"}}).kafka)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("sasl", "cause"),
    [
        ({"username": "me"}, "PLAIN needs `password`"),
        ({"mechanism": "OAUTHBEARER", "username": "me"}, "OAUTHBEARER takes no `username`"),
        ({"mechanism": "AWS_MSK_IAM", "region": "example.com/"}, "is not a region"),
        ({"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}, "needs `tls: true`"),
    ],
)
def test_wrong_settings_are_named(sasl, cause):
    with pytest.raises(MonitorError, match=cause):
        parse_settings({"kafka": {"sasl": sasl}})


@pytest.fixture
def msk(monkeypatch, tmp_path):
    """Made-up credentials, and no other place for the SDK to look."""
    _shared.cache_clear()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    section = {"brokers": "b:9098", "tls": True, "sasl": {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}}
    return client_options(parse_settings({"kafka": section}).kafka)


def test_an_msk_token_is_a_request_to_connect_with_a_valid_signature(msk):
    assert (msk["security_protocol"], msk["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    url = urlsplit(base64.urlsafe_b64decode(msk["sasl_oauth_token_provider"].token() + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    identity, _, scope = query["X-Amz-Credential"].partition("/")
    assert (identity, query["Action"]) == ("MADEUP", "kafka-cluster:Connect")
    assert scope.endswith("/eu-west-1/kafka-cluster/aws4_request")

    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()

    request = f"GET\n/\n{urlencode(sorted(query.items()))}\nhost:{url.netloc}\n\nhost\n{digest('')}"
    key = b"AWS4made-up"
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{digest(request)}"):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature


def test_every_msk_token_is_signed_under_one_session_name(msk, monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "AWS_ROLE_SESSION_NAME"})
    _sign("eu-west-1")
    assert os.environ["AWS_ROLE_SESSION_NAME"] == "anomaly-monitor"


def test_idle_connections_are_closed_before_event_hubs_drops_them(msk):
    assert msk["connections_max_idle_ms"] < 240_000


def test_without_the_extra_the_install_command_is_given(msk, monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(MonitorError, match=r"pip install 'anomaly-monitor\[aws\]'"):
        msk["sasl_oauth_token_provider"].token()
