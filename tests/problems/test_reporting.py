"""What `replay` and `check` say of problems, receivers and matchers."""

import json
import re

import msgspec
import pytest
import yaml

from monitor.core.clock import HOUR, to_datetime
from monitor.core.delivery import Silence
from monitor.store.embedded import EmbeddedStore
from tests.problems.fleet import QUIET, Fleet
from tests.support.replay import command
from tests.support.signals import MONDAY


@pytest.fixture
def config(tmp_path, webhook):
    receivers = [
        {"type": "pagerduty", "url": webhook.url, "routing_key": "key"},
        {"type": "slack", "url": webhook.url},
        {"type": "teams", "url": webhook.url, "match": '{service="Payments"}'},
    ]
    settings = {"alerts": {"receivers": receivers}, "rules": [{"match": "latncy", "direction": "up"}]}
    (file := tmp_path / "monitor.yaml").write_text(
        yaml.safe_dump(settings | {"state": {"directory": str(tmp_path)}})
    )
    return file


def store_silences(directory, *matchers):
    window = {"starts_at": to_datetime(MONDAY), "ends_at": to_datetime(MONDAY + 9 * HOUR)}
    silences = [Silence(id=str(n), matcher=matcher, **window) for n, matcher in enumerate(matchers)]
    store = EmbeddedStore(directory)
    store.put_blobs({f"notify/silence/{each.id}": msgspec.msgpack.encode(each) for each in silences})
    store.close()


def messages():
    return (
        Fleet(40)
        .hosts(12)
        .set('latency{service="payments"}', 900, 2, 8)
        .set('cpu{host="h9"}', 900, 9, 9)
        .messages()
    )


def written(path, minutes):
    path.write_text("\n".join(map(json.dumps, minutes)))
    return path


def check_findings(text, slack):
    assert re.findall(r"(pagerduty|slack|teams) +(\d+) ", text) == [
        ("pagerduty", "1"),
        ("slack", slack),
        ("teams", "0"),
    ]
    assert re.search(r"rule 1: latncy matches no series.*; did you mean latency\?", text)
    assert re.search(r'receiver teams: .* matches no series.*; did you mean service="payments"\?', text)
    assert re.search(r"silence 1: CPU matches no series.*; did you mean cpu\?", text)


def test_replay(tmp_path, config, webhook):
    store_silences(tmp_path, "cpu", "CPU")
    history = written(tmp_path / "history.jsonl", messages())
    text = command("replay", history, "--config", config, "--state", tmp_path).stdout
    assert "that is 2 problems: 1 critical, 1 warning" in text and "payments: requests take" in text
    check_findings(text, slack="1")
    assert webhook.requests == []


def test_check(tmp_path, config, webhook, kafka):
    store_silences(tmp_path, "cpu", "CPU")
    kafka.produce(topic := kafka.create_topic(), messages())
    check_findings(
        command("check", "--config", config, "--brokers", kafka.address, "--topic", topic).stdout, "2"
    )
    assert webhook.requests == []


def test_a_replay_that_is_resumed_gives_the_same_problems(tmp_path):
    def problems(*arguments):
        return command("replay", "--problems", "-", *arguments).stdout.splitlines()

    minutes, state = messages(), ["--state", tmp_path / "state"]
    assert len(problems(written(tmp_path / "a.jsonl", minutes[: QUIET + 4]), *state)) == 1
    resumed = problems(written(tmp_path / "b.jsonl", minutes[QUIET + 4 :]), *state)
    assert resumed == problems(written(tmp_path / "all.jsonl", minutes)) and len(resumed) == 2


def test_notifications_say_what_each_receiver_would_be_told_and_when(tmp_path, config, webhook):
    def told(*arguments):
        history = written(tmp_path / "history.jsonl", messages())
        lines = command("replay", history, "--notifications", "-", *arguments).stdout.splitlines()
        return [line for line in map(json.loads, lines) if "payments" in line["title"]]

    chat = told()
    assert [line["change"] for line in (chat[0], chat[-1])] == ["opened", "ended"]
    assert {line["change"] for line in chat[1:-1]} <= {"updated"}
    assert len({(line["receiver"], line["problem"]) for line in chat}) == 1
    assert "2024-01-01T02:32:05" <= chat[0]["at"] <= "2024-01-01T02:34:06"
    assert chat[0]["suspects"][0]["labels"]["service"] == "payments"
    assert list(chat[0]) == ["at", "receiver", "problem", "change", "severity", "title", "suspects"]
    paged = [line for line in told("--config", config) if line["receiver"] == "pagerduty"]
    assert (paged[0]["change"], paged[0]["severity"]) == ("opened", "critical")
    assert webhook.requests == []
