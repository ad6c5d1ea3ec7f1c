"""`monitor run`."""

import logging
import signal
from functools import partial
from typing import Any

import click

from monitor.cli import options
from monitor.cli.options import setting
from monitor.core.errors import MonitorError


@click.command()
@options.brokers
@options.topic
@options.group
@options.format
@options.queries
@options.webhook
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
def run(log_level: str, log_format: str | None, **flags: Any) -> None:
    """Watch the metrics on Kafka or in Prometheus, and page for anomalies.

    SIGTERM saves the state and stops. SIGHUP reloads the configuration.
    """
    hung_up: list[int] = []
    signal.signal(signal.SIGHUP, lambda number, _: hung_up.append(number))  # starting takes seconds
    load = partial(options.settings, **flags)
    settings = load()
    if not (settings.prometheus or (settings.kafka.addresses and settings.kafka.topic_names)):
        raise MonitorError(
            "give --brokers HOST:PORT and --topic NAME, or --prometheus URL and --query PROMQL; "
            "or `kafka` or `prometheus` in the configuration"
        )

    from monitor.daemon.logs import configure_logging

    configure_logging(log_level, log_format)

    from monitor.core.compiling import announce_compiling
    from monitor.daemon.daemon import Daemon
    from monitor.daemon.process import serve, share_one_heap

    share_one_heap()
    announce_compiling(logging.getLogger(__name__).info)
    serve(Daemon(settings), load, lambda: bool(hung_up))
