"""What the commands share: their group, and the options that a `MONITOR_*` variable can set too."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.config.settings import Settings

Option = Callable[[Any], Any]
FORMATS = ("json", "influx", "telegraf", "prometheus", "remote-write", "otlp", "otlp-json", "graphite")

_OVERRIDES = {
    "brokers": "kafka.brokers",
    "topic": "kafka.topics",
    "group": "kafka.group",
    "format": "format",
    "prometheus": "prometheus.url",
    "query": "prometheus.queries",
    "step": "prometheus.step",
    "webhook": "alerts.webhook",
    "max_alert_age": "alerts.max_age",
    "listen": "http.listen",
    "url": "http.url",
    "token": "http.token",
    "state": "state.directory",
    "store": "state.store",
    "shards": "state.shards",
    "lateness": "pipeline.lateness",
    "sensitivity": "sensitivity",
}
_COLLECT_AFTER = 500_000
"""Allocations. The libraries and each message make many objects, and hardly any garbage in cycles."""


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MonitorError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="anomaly-monitor")
def main() -> None:
    """Find anomalies in metrics on Kafka, and page only for those that matter."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and idle threads spin
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_COLLECT_AFTER)
    atexit.register(gc.freeze)  # spares a last search of every object


class _Lines(click.types.StringParamType):
    envvar_list_splitter = "\n"


def setting(flag: str, *names: str, **attributes: Any) -> Option:
    """An option that falls back on the environment: `--max-alert-age` on `MONITOR_MAX_ALERT_AGE`."""
    variable = "MONITOR_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def together(*options: Option) -> Option:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def settings(config: Path | None, offline: bool = False, **flags: Any) -> "Settings":
    """The configuration, with the flags laid over it. When `offline`, it reads no secret."""
    from monitor.config.load import load_settings
    from monitor.config.types import read_offline, read_value

    overrides = {_OVERRIDES[flag]: None if value == () else value for flag, value in flags.items()}
    return load_settings(config, overrides, read_offline if offline else read_value)


config = setting("--config", type=click.Path(path_type=Path), metavar="FILE", help="YAML configuration.")
sensitivity = setting("--sensitivity", type=float, metavar="X", help="1 by default; higher pages more.")
brokers = setting("--brokers", metavar="HOST:PORT", help="Kafka brokers, separated by commas.")
topic = setting("--topic", multiple=True, metavar="NAME", help="A topic of metrics; may be repeated.")
group = setting("--group", metavar="NAME", help="Names this deployment; anomaly-monitor by default.")
format = setting("--format", type=click.Choice(FORMATS), help="The messages' format; json by default.")
queries = together(
    setting("--prometheus", metavar="URL", help="A server to poll with --query."),
    setting(
        "--query",
        multiple=True,
        type=_Lines(),
        metavar="[NAME=]PROMQL",
        help="What to watch; may be repeated.",
    ),
    setting("--step", metavar="DURATION", help="Between a query's points; 1m by default."),
)
webhook = setting(
    "--webhook", metavar="URL", help="Gets the alerts. With no receiver, they are only recorded."
)
listen = setting(
    "--listen", metavar="HOST:PORT", help="Serves the page and /metrics; 127.0.0.1:9750 by default."
)
token = setting("--token", metavar="TOKEN", help="Guards silences and other changes. Prefer the variable.")
