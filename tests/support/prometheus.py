"""Real Prometheus, VictoriaMetrics and Alertmanager servers on loopback."""

import subprocess

import httpx
import numpy as np
import yaml

from tests.support.ports import free_address
from tests.support.process import Server, program


def promtool(*arguments, stdin=None, cwd=None):
    """Run promtool, require success and return what it printed."""
    command = [program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class _WebServer(Server):
    def __init__(self, directory, config, flags):
        super().__init__(directory)
        self.address = free_address()
        self.url = f"http://{self.address}"
        self.config = config
        self._flags = flags
        self._client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def ready(self):
        try:
            return self._client.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def get(self, path, **parameters):
        response = self._client.get(path, params=parameters)
        assert response.is_success, response.text
        return response.json()

    def _common_flags(self):
        file = self.directory / "config.yaml"
        file.write_text(yaml.safe_dump(self.config))
        return [f"--config.file={file}", f"--web.listen-address={self.address}", *self._flags]


class Prometheus(_WebServer):
    """Scrapes `targets` (each `host:port`) every second as the job `job`.

    `config` is laid over the top level of its configuration file. A new server takes about five
    seconds to begin scraping.
    """

    def __init__(self, directory, targets=(), job="anomaly-monitor", rule_files=(), config=None, flags=()):
        defaults = {
            "global": {"scrape_interval": "1s", "scrape_timeout": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": list(targets)}]}],
            "rule_files": [str(file) for file in rule_files],
        }
        super().__init__(directory, defaults | (config or {}), flags)

    def command(self):
        storage = [f"--storage.tsdb.path={self.directory / 'data'}", "--storage.tsdb.retention.time=50y"]
        return [program("prometheus"), *self._common_flags(), *storage]

    def backfill(self, openmetrics):
        """Before `start`: store history given as OpenMetrics text (times in seconds, then `# EOF`)."""
        file = self.directory / "history.txt"
        file.write_text(openmetrics, encoding="utf-8")
        create = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=1000h", "--quiet"]
        promtool(*create, file, self.directory / "data")
        return self

    def query(self, expression, **parameters):
        """An instant query's result: a list of `{"metric": labels, "value": [time, text]}`."""
        return self.get("/api/v1/query", query=expression, **parameters)["data"]["result"]


class VictoriaMetrics(_WebServer):
    def __init__(self, directory, flags=()):
        super().__init__(directory, {}, flags)

    def command(self):
        storage = [f"-storageDataPath={self.directory / 'data'}", "-retentionPeriod=10y"]
        return [program("victoria-metrics"), f"-httpListenAddr={self.address}", *storage, *self._flags]

    def store(self, openmetrics):
        """After `start`: store samples given as OpenMetrics text."""
        self._client.post("/api/v1/import/prometheus", content=openmetrics).raise_for_status()
        self._client.get("/internal/force_flush").raise_for_status()
        return self


class Alertmanager(_WebServer):
    """By default it holds alerts and sends them nowhere."""

    def __init__(self, directory, config=None, flags=()):
        defaults = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
        super().__init__(directory, config or defaults, flags)

    def command(self):
        binary = program("prometheus-alertmanager", "alertmanager")
        storage = f"--storage.path={self.directory / 'data'}"
        return [binary, *self._common_flags(), storage, "--cluster.listen-address="]

    def alerts(self):
        """The alerts that are not resolved."""
        return self.get("/api/v2/alerts")


def openmetrics(series):
    """History for `backfill`, from each key's times in milliseconds and its value or values."""
    lines = (
        f"{key} {str(value).replace('inf', '+Inf')} {time / 1000:.3f}\n"
        for key, (times, values) in sorted(series.items())
        for time, value in zip(times.tolist(), np.broadcast_to(values, len(times)).tolist(), strict=True)
    )
    return "".join(lines) + "# EOF\n"
