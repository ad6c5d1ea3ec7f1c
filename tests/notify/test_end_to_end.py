"""From Kafka through `monitor run` to the receivers."""

import numpy as np
from click.testing import CliRunner

from monitor.cli import main
from monitor.core.clock import MINUTE
from tests.support.daemon import TOKEN, Monitor
from tests.support.signals import MONDAY
from tests.support.traffic import points

HOSTS, MINUTES, FAILED_MINUTES = 160, 150, 5


def zone_failure():
    """One message a minute. At the end, 38 of the 40 hosts in zone b are a hundred times slower."""
    times = MONDAY - MINUTE * np.arange(MINUTES, 0, -1)
    values = np.random.default_rng(0).uniform(9, 11, (HOSTS, MINUTES))
    values[1:152:4, -FAILED_MINUTES:] *= 100
    series = [
        points("latency", {"host": f"h{n}", "zone": "abcd"[n % 4]}, times, values[n]) for n in range(HOSTS)
    ]
    return [list(minute) for minute in zip(*series, strict=True)]


def test_a_zone_failure_is_one_notification_that_names_the_zone(kafka, webhook, alertmanager, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, zone_failure())
    receivers = [
        {"type": "slack", "url": webhook.url, "group_wait": "2s"},
        {"type": "alertmanager", "url": alertmanager.url},
    ]
    settings = {"kafka": {"brokers": kafka.address, "topics": topic}, "alerts": {"receivers": receivers}}
    with Monitor(tmp_path, settings) as monitor:
        monitor.until(lambda: webhook.requests and len(alertmanager.alerts()) == 39, timeout=400)
        assert (
            webhook.requests[0].json()["text"]
            == "🔴 Firing, reported late: latency up on 38 of 40 hosts with zone=b"
        )

        for command in (["silence", "latency"], ["relearn", '{zone="b"}']):
            outcome = CliRunner().invoke(main, [*command, "--listen", monitor.address, "--token", TOKEN])
            assert outcome.exit_code == 0, outcome.output
        monitor.until(lambda: len(webhook.requests) == 2 and not alertmanager.alerts())
        assert (
            webhook.requests[1].json()["text"]
            == "✅ Ended as the new normal, reported late: latency up on 38 of 40 hosts with zone=b"
        )
