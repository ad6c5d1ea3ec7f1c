"""The commands of a deployment: `monitor run`, `check`, `forward` and `state`."""

import logging
import signal
from functools import partial
from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.cli.options import setting
from monitor.core.errors import MonitorError

_directory = click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
_deployment = options.together(
    _directory, options.brokers, options.topic, options.group, options.format, options.config
)


@options.main.command()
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

    from monitor.core.jit import announce_compiling
    from monitor.daemon.daemon import Daemon, serve, share_one_heap

    share_one_heap()
    announce_compiling(logging.getLogger(__name__).info)
    serve(Daemon(settings), load, lambda: bool(hung_up))


@options.main.command()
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
    from monitor.config.settings import Http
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


@options.main.group()
def state() -> None:
    """Move what has been learned between the two stores, or to another number of shards.

    Stop the monitor first, and give the configuration that it runs with.
    """


@state.command()
@_deployment
def export(directory: Path, **flags: Any) -> None:
    """Copy the Kafka store into a new state DIRECTORY."""
    from monitor.daemon.moving import export_state

    _report(export_state(_settings(flags), directory), str(directory))


@state.command("import")
@_deployment
@setting("--shards", type=click.IntRange(1), metavar="N", help="The most replicas; state.shards by default.")
@click.option("--replace", is_flag=True, help="First delete the state that Kafka holds for this group.")
def import_(directory: Path, replace: bool, **flags: Any) -> None:
    """Copy a state DIRECTORY into the Kafka store."""
    from monitor.daemon.moving import import_state

    settings = _settings(flags)
    _report(import_state(settings, directory, replace), f"Kafka, in {settings.state.shards} shards")


def _settings(flags: dict[str, Any]) -> Any:
    from monitor.daemon.logs import configure_logging

    configure_logging("warning", "text")
    settings = options.settings(**flags)
    if not settings.kafka.addresses:
        raise click.ClickException("give --brokers HOST:PORT, or `kafka.brokers` in the configuration")
    return settings


def _report(moved: Any, target: str) -> None:
    click.echo(
        f"Copied to {target}. Models: {moved.models:,}. Open incidents: {moved.incidents:,}. "
        f"Points still to be scored: {moved.held_points:,}."
    )


@options.main.command()
@options.config
@options.brokers
@options.topic
@options.format
@options.queries
@options.webhook
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=100_000,
    show_default=True,
    metavar="N",
    help="The most messages to read.",
)
@click.option("--test-alert", is_flag=True, help="Send an alert to every receiver, and resolve it.")
@click.option("--offline", is_flag=True, help="Only validate: connect to nothing, and read no secret.")
def check(sample: int, test_alert: bool, offline: bool, **flags: Any) -> None:
    """Validate the configuration, try each connection, and preview the series.

    Changes nothing in Kafka or in the state. The exit status is 1 if anything fails.
    """
    if offline and test_alert:
        raise click.UsageError("--test-alert needs a connection, so it cannot go with --offline")
    settings = options.settings(offline=offline, **flags)
    logging.getLogger().addHandler(logging.NullHandler())  # findings name each cause once

    from monitor.check.checks import run_checks
    from monitor.core.jit import announce_compiling

    announce_compiling(lambda line: click.echo(line, err=True))
    failed = False
    for finding in run_checks(settings, sample, test_alert, offline):
        click.echo("\n".join(finding.lines()))
        failed |= finding.verdict == "FAIL"
    if failed:
        raise click.exceptions.Exit(1)
