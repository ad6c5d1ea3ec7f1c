"""`monitor forward`."""

import signal
from typing import Any

import click

from monitor.cli import options
from monitor.core.errors import MonitorError


@click.command()
@options.brokers
@options.topic
@click.option(
    "--listen", default="127.0.0.1:9751", show_default=True, metavar="HOST:PORT", help="Where to receive."
)
@options.setting("--write-token", metavar="TOKEN", help="The bearer token that senders must give.")
@options.config
def forward(listen: str, write_token: str | None, **flags: Any) -> None:
    """Receive Prometheus's remote write, and put it on a Kafka topic.

    Read the topic with `monitor run --format remote-write`.
    """
    from monitor.config.serving import Http
    from monitor.config.types import Secret
    from monitor.daemon import forward as forwarding
    from monitor.daemon.logs import configure_logging

    settings = options.settings(**flags)
    if len(settings.kafka.topic_names) != 1:
        raise MonitorError("give the one topic to write to, with --topic NAME")
    try:
        http = Http(listen=listen, token=None if write_token is None else Secret(write_token))
    except ValueError as error:
        raise MonitorError(str(error)) from None
    configure_logging("info", None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    forwarding.forward(settings, http, settings.kafka.topic_names[0])
