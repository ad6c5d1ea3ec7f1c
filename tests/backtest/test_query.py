import pytest

from monitor.core.clock import DAY, MINUTE, SECOND
from tests.support.prometheus import openmetrics
from tests.support.replay import command, write_csv
from tests.support.signals import day, flat

SPAN = ["--since", "2024-01-01T00:00:00Z", "--until", "2024-01-02T23:59:45Z", "--step", "15s"]


def test_a_query_longer_than_one_request_gives_the_same_scores_as_a_file(start_prometheus, tmp_path):
    signal = flat(2 * DAY, 15 * SECOND).noisy(2).changed(day(2, 9), MINUTE, 500)
    server = start_prometheus(history=openmetrics({"cpu": (signal.time, signal.value)}))
    ask = ["replay", "--prometheus", server.url, *SPAN, "--scores", "-", "--query"]

    queried = command(*ask, "cpu").stdout

    assert queried.count("\n") == len(signal.value) + 1 > 11_000
    assert queried == command("replay", write_csv(tmp_path / "cpu.csv", signal), "--scores", "-").stdout
    assert "has no points from 2024-01-01 00:00" in command(*ask, "absent_metric", status=1).stderr
    assert "refused the query" in command(*ask, "sum(", status=1).stderr


def test_configured_credentials_go_to_the_configured_server_alone(webhook, tmp_path):
    config = tmp_path / "c.yaml"
    config.write_text(f"warm_start: {{url: '{webhook.url}/ours', token: hush}}")
    ask = ["replay", "--config", config, "--query", "up", "--since", "1h"]

    command(*ask, status=1)
    command(*ask, "--prometheus", f"{webhook.url}/theirs", status=1)

    sent = [{name.lower(): value for name, value in request.headers.items()} for request in webhook.requests]
    assert [headers.get("authorization") for headers in sent] == ["Bearer hush", None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "yesterday"], "--since is a duration like 3w or a time"),
        (["--since", "2024-02-01", "--until", "2024-01-01"], "--since must come before --until"),
        (["--step", "0"], "--step is at least 1s"),
    ],
)
def test_a_wrong_span_is_named_before_anything_is_asked(arguments, message, webhook):
    assert (
        message
        in command("replay", "--query", "up", "--prometheus", webhook.url, *arguments, status=1).stderr
    )
    assert not webhook.requests


def test_a_query_needs_a_server():
    assert "needs --prometheus URL" in command("replay", "--query", "up", status=1).stderr
