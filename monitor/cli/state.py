"""`monitor state`."""

from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.cli.options import setting


@click.group()
def state() -> None:
    """Move what has been learned between the two stores, or to another number of shards.

    Stop the monitor first, and give the configuration that it runs with.
    """


_directory = click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
_deployment = options.together(
    _directory, options.brokers, options.topic, options.group, options.format, options.config
)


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
