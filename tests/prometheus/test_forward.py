"""From a real Prometheus, through `monitor forward` and a real topic, into `monitor run`."""

import sys
from concurrent.futures import Future

import httpx
import pytest
import yaml
from kafka.errors import KafkaTimeoutError, MessageSizeTooLargeError
from werkzeug import Request
from werkzeug.test import EnvironBuilder

from monitor.config.settings import Http
from monitor.daemon.forward import PATH, Forwarder
from tests.support.docs import blocks, commands
from tests.support.forked import ForkedMonitor
from tests.support.ports import free_address
from tests.support.process import Server
from tests.support.webhook import Reply

HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}


class Forward(Server):
    def __init__(self, directory, arguments):
        super().__init__(directory)
        self._arguments, self.environment = arguments, {"MONITOR_WRITE_TOKEN": "hush"}

    def command(self):
        return [sys.executable, "-m", "monitor", *self._arguments]

    def ready(self):
        return "started" in self.log()


def test_the_documented_way_brings_scraped_samples_to_the_monitor(kafka, start_prometheus, webhook, tmp_path):
    topic, address = kafka.create_topic(partitions=2), free_address()
    own = {"kafka:9092": kafka.address, "--topic samples": f"--topic {topic}", "127.0.0.1:9751": address}
    *_, forward, (_, *run) = commands("prometheus.md", own)
    config = yaml.safe_load(blocks("prometheus.md", "yaml", own)[-1])
    config["remote_write"][0] |= {
        "authorization": {"credentials": "hush"},
        "queue_config": {"batch_send_deadline": "100ms"},
    }
    webhook.reply = Reply(headers={"Content-Type": "text/plain"}, body=b'queue{name="mail"} 42\n')
    start_prometheus([f"127.0.0.1:{webhook.port}"], job="app", config=config)
    with (
        Forward(tmp_path / "forward", forward) as forwarder,
        ForkedMonitor(tmp_path, flags=[*run, "--group", topic, "--lateness", "200ms"]) as monitor,
    ):
        url = f"http://{address}{PATH}"
        assert httpx.post(url, content=b"x", headers=HEADERS, trust_env=False).status_code == 401
        headers = HEADERS | {"Authorization": "Bearer hush"}
        assert httpx.post(url, content=bytes(2 << 20), headers=headers, trust_env=False).status_code == 413
        monitor.until(lambda: "mail" in monitor.request("/api/v1/series")[1])
        assert monitor.metric("monitor_messages_refused_total") == 0
        assert forwarder.stop() == 0


class Producer:
    def __init__(self, error):
        self.sent = Future()
        self.sent.set_exception(error) if error else self.sent.set_result(None)
        self.sent.get = self.sent.result

    def send(self, topic, value):
        return self.sent


@pytest.mark.parametrize(
    ("error", "headers", "status"),
    [
        (None, {}, 204),
        (KafkaTimeoutError(), {}, 503),
        (MessageSizeTooLargeError(), {}, 413),
        (None, {"Content-Type": "text/plain"}, 415),
        (None, {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v2.Request"}, 415),
    ],
)
def test_the_answer_tells_prometheus_whether_to_send_again(error, headers, status):
    request = EnvironBuilder(PATH, method="POST", data=b"x", headers=HEADERS | headers).get_request(Request)
    assert Forwarder(Producer(error), "samples", Http(), 1000).answer(request).status_code == status
