"""`monitor run`."""

from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.cli.history import FORMATS
from monitor.cli.options import setting
from monitor.core.errors import MonitorError

_OVERRIDES = {
    "brokers": "kafka.brokers",
    "topic": "kafka.topics",
    "group": "kafka.group",
    "format": "format",
    "webhook": "alerts.webhook",
    "max_alert_age": "alerts.max_age",
    "listen": "http.listen",
    "token": "http.token",
    "state": "state.directory",
    "store": "state.store",
    "lateness": "pipeline.lateness",
    "sensitivity": "sensitivity",
}


@click.command()
@options.brokers
@options.topic
@setting("--group", metavar="NAME", help="Names this deployment; anomaly-monitor by default.")
@setting("--format", type=click.Choice(FORMATS[1:]), help="The messages' format; json by default.")
@setting("--webhook", metavar="URL", help="Gets the alerts. With no receiver, they are only recorded.")
@setting(
    "--max-alert-age",
    metavar="DURATION",
    help="Incidents that ended longer before the first start do not page; 1h by default.",
)
@options.listen
@options.token
@setting("--state", metavar="DIR", help="Where the embedded store keeps models and unsent alerts.")
@setting("--store", type=click.Choice(["embedded", "kafka"]), help="With kafka, replicas share the work.")
@setting("--lateness", metavar="DURATION", help="How long a point waits for earlier ones; 10s by default.")
@options.sensitivity
@options.config
@setting("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
@setting("--log-format", type=click.Choice(["json", "text"]), help="Text on a terminal, otherwise JSON.")
def run(config: Path | None, log_level: str, log_format: str | None, **flags: Any) -> None:
    """Watch the metrics on Kafka, and page for anomalies.

    SIGTERM saves the state and stops. SIGHUP reloads the configuration.
    """
    from functools import partial

    from monitor.config.load import load_settings
    from monitor.daemon.logs import configure_logging

    flags["topic"] = flags["topic"] or None
    load = partial(load_settings, config, {_OVERRIDES[flag]: value for flag, value in flags.items()})
    settings = load()
    if not settings.kafka.addresses or not settings.kafka.topic_names:
        raise MonitorError("give --brokers HOST:PORT and --topic NAME, or `kafka.brokers` and `kafka.topics`")
    configure_logging(log_level, log_format)

    from monitor.daemon.daemon import Daemon
    from monitor.daemon.process import serve

    serve(Daemon(settings), load)
