"""docs/start.md, followed as a new user would."""

import re
from urllib.parse import quote

import numpy as np
import pytest
import yaml

from monitor.core.clock import HOUR, SECOND, wall_clock
from tests.support.docs import blocks, commands
from tests.support.forked import ForkedMonitor
from tests.support.prometheus import openmetrics
from tests.support.replay import command

KEY = 'up{instance="web-1:9100",job="node"}'


@pytest.mark.parametrize("source", ["prometheus", "kafka"])
def test_from_existing_metrics_to_a_chart_and_an_alert(source, request, webhook, tmp_path, monkeypatch):
    now, own, quicker = wall_clock() // SECOND * SECOND, {"https://example.com/hook": webhook.url}, []
    if source == "prometheus":
        times = np.arange(now - HOUR, now + HOUR, SECOND)  # as if it went on scraping
        server = request.getfixturevalue("start_prometheus")(history=openmetrics({KEY: (times, 1)}))
        own["http://prometheus:9090"], quicker = server.url, ["--step", "2s"]
    else:
        kafka = request.getfixturevalue("kafka")
        topic = kafka.create_topic()
        own |= {"kafka:9092": kafka.address, "topics: metrics": f"topics: {topic}"}
        quicker = ["--group", topic, "--lateness", "200ms"]

    def produce(times):
        if source == "kafka":
            kafka.produce(topic, [b"up,instance=web-1:9100,job=node value=1 %d" % time for time in times])

    *inputs, receiver, rule = blocks("start.md", "yaml", own)
    check, run, test_alert, run_again = commands("start.md")
    [written] = [text for text in inputs if text.startswith(source)]
    series_line, summary = (text.strip() for text in blocks("start.md", ""))
    monkeypatch.chdir(tmp_path)
    monitor = ForkedMonitor(tmp_path, yaml.safe_load(written), quicker)
    assert run == run_again == ["run", "--config", monitor.config.name]

    produce(range(now - HOUR, now, 10 * SECOND))
    monitor.config.write_text(written)
    assert re.sub(r"\d+", "1", series_line) in command(*check).stdout
    with monitor:
        monitor.wait_ready()
        status, chart = monitor.request(f"/api/v1/series/detail?series={quote(KEY)}")
        assert status == 200 and "expected" in chart
        assert monitor.stop() == 0

        monitor.config.write_text(written + receiver)
        assert "took a test alert" in command(*test_alert).stdout

        monitor.settings = yaml.safe_load(written + receiver + rule)
        monitor.start()
        produce([wall_clock()])
        [alert] = monitor.until(lambda: webhook.alerts(kind="limit"))
    assert alert["summary"] == summary
