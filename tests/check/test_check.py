import pytest
import yaml

from monitor.core.clock import MINUTE, wall_clock
from tests.support.messages import message
from tests.support.ports import free_address
from tests.support.prometheus import openmetrics
from tests.support.replay import command
from tests.support.signals import grid

NOW = wall_clock() // MINUTE * MINUTE


@pytest.fixture
def topic(kafka):
    name = kafka.create_topic(partitions=3)
    messages = [
        message("influx", metric, {"pod": f"p{pod}", "service": "api"}, NOW - minute * MINUTE, 1.0)
        for minute in range(5, 0, -1)
        for metric in ("web_hits", "web_errors", "debug_x")
        for pod in range(4)
    ]
    kafka.produce(name, [*messages, b"\x1b[31m nonsense"])
    return name


@pytest.fixture
def check(tmp_path):
    def run(*flags, status=0, **settings):
        (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(settings))
        result = command("check", "--config", tmp_path / "monitor.yaml", *flags, status=status)
        return " ".join(result.output.split())

    return run


def test_a_configuration_alone(check):
    assert "ok configuration: valid" in check(sensitivity=2)
    assert "did you mean `sensitivity`" in check(sensitivty=2, status=1)


def test_it_previews_the_series_their_cost_and_their_history(check, kafka, topic, start_prometheus):
    past = NOW - 60 * MINUTE + grid(30 * MINUTE, MINUTE)
    history = openmetrics({f'web_hits{{pod="p{pod}",service="api"}}': (past, 1) for pod in range(3)})
    text = check(
        *("--brokers", kafka.address, "--topic", topic, "--format", "influx"),
        shape=[{"match": "web_errors", "aggregate": "sum", "by": ["service"]}, {"match": "typo", "by": []}],
        rules=[{"match": "debug_*", "ignore": True}, {"match": "tpyo", "severity": "critical"}],
        warm_start={"url": start_prometheus(history=history).url},
    )
    assert "60 points in the newest 61 messages, read as influx 1 malformed; first: partition" in text
    assert "\x1b" not in text
    assert "6 would be judged, and 4 ignored" in text and "web_hits:avg 1 1m" in text
    assert "errors web_errors 1 `errors` marks failures" in text
    assert "web_hits 4 1m" in text
    assert 'web_errors 1 1m web_errors{service="api"}' in text
    assert "about 48 Prometheus series" in text
    assert "shape rule 2: it matches no series" in text
    assert "rule 2: tpyo matches no series" in text
    assert "3 of 12 live series (25%)" in text


def test_the_wrong_format_fails_and_names_the_right_one(check, kafka, topic):
    assert "set the format to influx" in check("--brokers", kafka.address, "--topic", topic, status=1)


def test_a_small_sample_says_so_and_a_missing_label_is_noticed(check, kafka):
    topic = kafka.create_topic()
    kafka.produce(topic, [{"name": "cpu", "host": n, "timestamp": NOW, "value": n} for n in range(50)])
    text = check("--brokers", kafka.address, "--topic", topic, "--sample", 10)
    assert "newest 10 messages" in text
    assert "a larger --sample" in text
    assert "is a label missing?" in text


def test_topics_that_are_empty_or_absent(check, kafka):
    empty = kafka.create_topic()
    assert "no messages yet" in check("--brokers", kafka.address, "--topic", empty)
    assert "no topic absent" in check("--brokers", kafka.address, "--topic", "absent", status=1)
    settings = {"brokers": kafka.address, "topics": empty, "dead_letter_topic": "gone"}
    assert "FAIL topic gone" in check(kafka=settings, status=1)


def test_every_connection_is_tried_even_after_one_fails(check):
    nobody = free_address()
    text = check("--brokers", nobody, "--topic", "t", "--webhook", f"http://{nobody}/hunter2", status=1)
    assert "FAIL kafka: cannot reach" in text
    assert "FAIL receiver webhook: cannot reach" in text
    assert "hunter2" not in text


def test_an_alert_is_sent_only_on_request(check, webhook):
    assert "accepts connections" in check("--webhook", webhook.url)
    assert not webhook.requests
    assert "took a test alert" in check("--webhook", webhook.url, "--test-alert")
    assert len(webhook.alerts(status="firing")) == len(webhook.alerts(status="resolved")) == 1
    webhook.script(403)
    assert "403" in check("--webhook", webhook.url, "--test-alert", status=1)


def test_topics_and_queries_are_previewed_together(check, kafka, topic, start_prometheus):
    past = NOW - 10 * MINUTE + grid(8 * MINUTE, MINUTE)
    server = start_prometheus(history=openmetrics({"queue": (past, 1)}))
    text = check(
        *("--brokers", kafka.address, "--topic", topic, "--format", "influx"),
        prometheus={"url": server.url, "queries": ["queue", "absent"]},
        rules=[{"match": name, "severity": "critical"} for name in ("web_hits", "queue")],
    )
    assert "matches no series" not in text and text.count("would be judged") == 1
    assert "query_2: it gives no series in the steps up to 20" in text


def test_a_ratio_that_no_event_passes_is_pointed_out(check, kafka):
    topic = kafka.create_topic()
    kafka.produce(topic, [b'{"status": "FAILED"}'] * 30)
    events = {"name": "orders", "ratios": {"typo": {"status": "failed"}, "bad": {"status": "FAILED"}}}
    flags = ["--brokers", kafka.address, "--topic", topic]
    text = check(*flags, format={"events": events})
    assert "events in the newest 30 messages" in text
    assert "note orders_typo_ratio: no event" in text and "note orders_bad_ratio" not in text
    assert "note orders_bad_ratio" not in check(*flags, format={"events": events | {"min_traffic": 100}})
