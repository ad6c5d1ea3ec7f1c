"""Options that several commands share. Each can also be set by its `MONITOR_*` variable."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from monitor.cli.history import FORMATS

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
    "token": "http.token",
    "state": "state.directory",
    "store": "state.store",
    "shards": "state.shards",
    "lateness": "pipeline.lateness",
    "sensitivity": "sensitivity",
}


class _Lines(click.types.StringParamType):
    envvar_list_splitter = "\n"


def setting(flag: str, *names: str, **attributes: Any) -> Callable[[Any], Any]:
    """An option that falls back on the environment: `--max-alert-age` on `MONITOR_MAX_ALERT_AGE`."""
    variable = "MONITOR_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def overrides(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags' values, by the settings that they override."""
    return {_OVERRIDES[flag]: None if value == () else value for flag, value in flags.items()}


config = setting("--config", type=click.Path(path_type=Path), metavar="FILE", help="YAML configuration.")
sensitivity = setting("--sensitivity", type=float, metavar="X", help="1 by default; higher pages more.")
brokers = setting("--brokers", metavar="HOST:PORT", help="Kafka brokers, separated by commas.")
topic = setting("--topic", multiple=True, metavar="NAME", help="A topic of metrics; may be repeated.")
format = setting("--format", type=click.Choice(FORMATS[1:]), help="The messages' format; json by default.")
prometheus = setting("--prometheus", metavar="URL", help="A server to poll with --query.")
query = setting(
    "--query", multiple=True, type=_Lines(), metavar="[NAME=]PROMQL", help="What to watch; may be repeated."
)
step = setting("--step", metavar="DURATION", help="Between a query's points; 1m by default.")
webhook = setting(
    "--webhook", metavar="URL", help="Gets the alerts. With no receiver, they are only recorded."
)
listen = setting(
    "--listen", metavar="HOST:PORT", help="Serves the page and /metrics; 127.0.0.1:9750 by default."
)
token = setting("--token", metavar="TOKEN", help="Guards silences and other changes. Prefer the variable.")
