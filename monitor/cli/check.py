"""`monitor check`."""

import logging
from typing import Any

import click

from monitor.cli import options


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
