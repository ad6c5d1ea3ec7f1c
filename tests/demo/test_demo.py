"""`monitor demo` as a user runs it."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from kafka import KafkaConsumer

from monitor.cli import main
from monitor.config.kafka import Kafka
from monitor.core.clock import HOUR, wall_clock
from monitor.demo.fleet import STEP, Shop
from monitor.demo.traffic import send
from tests.support.demo import Demo
from tests.support.ports import free_address
from tests.support.wait import wait_until

RULES = sorted((Path(__file__).parents[2] / "deploy" / "prometheus").glob("*.yaml"))


def test_it_tells_of_planted_faults_serves_them_and_leaves_nothing_behind(tmp_path, webhook):
    home = tmp_path / "home"
    home.mkdir()
    demo = Demo(tmp_path, "--webhook", webhook.url)
    demo.environment = dict.fromkeys(["TMPDIR", "XDG_STATE_HOME", "MONITOR_STATE"], str(home))
    demo.environment["MONITOR_BROKERS"] = free_address()  # a real deployment's, which it must leave alone
    with demo:
        wait_until(lambda: webhook.alerts(name="orders_per_minute", status="firing"))
        wait_until(lambda: "Planted: a payment provider fails" in demo.log())
        metrics = demo.get("/metrics").text
        assert list(home.iterdir())
        assert demo.stop() == 0

    assert f"http://{demo.address}/" in demo.log()
    assert re.search(r"FIRING .*orders_per_minute.*\n +Planted: a payment provider fails", demo.log())
    assert re.search(r"RESOLVED .*storefront: .* of requests fail", demo.log())
    assert 'anomaly_firing{metric="orders_per_minute"} 1' in metrics
    assert list(home.iterdir()) == []

    used = set(re.findall(r"\b(?:monitor|anomaly)_[a-z_]+", "".join(file.read_text() for file in RULES)))
    assert used - set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE)) == set(), (
        "rules name no such metric"
    )


def test_through_a_broker_it_alerts_alike_and_removes_its_topic(tmp_path, kafka):
    def traces():
        with kafka.admin() as admin:
            return re.findall(r"monitor-demo-\w+", str([admin.list_topics(), admin.list_groups()]))

    with Demo(tmp_path, "--brokers", kafka.address, until="Planted: a payment provider fails") as demo:
        assert traces()
        assert demo.stop() == 0
    wait_until(lambda: not traces(), timeout=30, interval=0.5)


def test_traffic_alone_goes_on_where_an_earlier_run_stopped(tmp_path, kafka):
    topic, now = kafka.create_topic(), wall_clock()
    send(Kafka(brokers=kafka.address), topic, [Shop(now, since=now - 2 * HOUR).until(now - HOUR)])
    demo = Demo(tmp_path, "--traffic-only", "--brokers", kafka.address, "--topic", topic, until="Writing")
    reader = KafkaConsumer(topic, bootstrap_servers=kafka.address, auto_offset_reset="earliest")
    times = []
    with closing(reader), demo:
        for record in reader:
            times.append(json.loads(record.value)[0]["timestamp"])
            if times[-1] > now - STEP:
                break
        assert demo.stop() == 0

    assert times == list(range(times[0], times[0] + 2 * HOUR, STEP))


def test_traffic_refuses_a_topic_of_real_data(tmp_path, kafka):
    topic = kafka.create_topic(partitions=2)
    kafka.produce(topic, [{"name": "cpu", "value": 1}], partition=1)
    demo = Demo(tmp_path, "--traffic-only", "--brokers", kafka.address, "--topic", topic, until="Writing")
    with pytest.raises(ChildProcessError, match="status 1"), demo:
        pass
    assert demo.log() == f"Error: the topic {topic} holds other data; give the demo its own --topic\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--traffic-only"], "needs --brokers"), (["--topic", "metrics"], "goes with --traffic-only")],
)
def test_options_that_do_not_go_together_are_refused(arguments, cause):
    outcome = CliRunner().invoke(main, ["demo", *arguments])
    assert outcome.exit_code == 2 and cause in outcome.output
