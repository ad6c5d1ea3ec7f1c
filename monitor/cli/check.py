"""`monitor check`."""

from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.cli.history import show


@click.command()
@options.config
@options.brokers
@options.topic
@options.format
@options.prometheus
@options.query
@options.step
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
def check(config: Path | None, sample: int, test_alert: bool, **flags: Any) -> None:
    """Validate the configuration, try each connection, and preview the series.

    Changes nothing in Kafka or in the state. The exit status is 1 if anything fails.
    """
    import logging

    from monitor.config.load import load_settings

    settings = load_settings(config, options.overrides(flags))
    logging.getLogger().addHandler(logging.NullHandler())  # findings name each cause once

    from monitor.check import run_checks

    failed = False
    for finding in run_checks(settings, sample, test_alert):
        show(finding.lines())
        failed |= finding.verdict == "FAIL"
    if failed:
        raise click.exceptions.Exit(1)
