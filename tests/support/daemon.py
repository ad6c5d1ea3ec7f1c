"""`monitor run` in a child process."""

import json
import signal
import sys
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.ports import free_address
from tests.support.process import Server
from tests.support.wait import wait_until

TOKEN = "test-token"

_HTTP = build_opener(ProxyHandler({}))


def merged(base, changes):
    """Nested settings, with `changes` laid over `base`."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def receiver(webhook, **settings):
    """A webhook receiver that does not wait to group."""
    return {"type": "webhook", "url": webhook.url, "group_wait": "0"} | settings


class Monitor(Server):
    """`settings` is the configuration file's content. Its state is kept under `directory`."""

    def __init__(self, directory, settings=None, flags=()):
        super().__init__(directory)
        self.address = free_address()
        self.state = self.directory / "state"
        self.config = self.directory / "monitor.yaml"
        self.settings = merged({"http": {"token": TOKEN}}, settings or {})
        self.flags = flags

    def command(self):
        self.config.write_text(yaml.safe_dump(self.settings))
        flags = ["--config", self.config, "--listen", self.address, "--state", self.state, *self.flags]
        return [sys.executable, "-m", "monitor", "run", *flags]

    def ready(self):
        return bool(self.logged("started"))

    def reload(self, changes):
        self.settings = merged(self.settings, changes)
        self.config.write_text(yaml.safe_dump(self.settings))
        self.process.send_signal(signal.SIGHUP)

    def request(self, path, body=None, method=None):
        """The status and text of the answer."""
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        try:
            answer = _HTTP.open(
                Request(f"http://{self.address}{path}", data, headers, method=method), timeout=60
            )
        except HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read().decode()

    def api(self, path, body=None, method=None):
        """The document that a path under /api/v1 answers with."""
        status, text = self.request(f"/api/v1/{path}", body, method)
        assert status in (200, 201), text
        return json.loads(text)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        lines = [line for line in self.request("/metrics")[1].splitlines() if line.startswith(name)]
        return sum(
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def wait_for(self, name, at_least, timeout=120, **labels):
        self.until(lambda: self.metric(name, **labels) >= at_least, f"{name} to reach {at_least}", timeout)

    def wait_ready(self):
        self.until(lambda: self.request("/readyz")[0] == 200, "/readyz")

    def until(self, condition, what=None, timeout=120):
        """Like `wait_until`, but it gives up if the process ends, and shows its log."""
        try:
            outcome = wait_until(lambda: not self.running or condition(), timeout, what=what)
            assert self.running, "the monitor has exited"
            return outcome
        except BaseException as error:
            error.add_note(f"The monitor printed:\n{self.log()[-4000:]}")
            raise

    def logged(self, text=""):
        """The log's records whose message holds this text."""
        records = []
        for line in self.log().splitlines():
            with suppress(ValueError):
                records.append(json.loads(line))
        return [record for record in records if text in record["message"]]
