"""What `replay` and `evaluate` share: the options that say which history to read, and how."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.backtest.run import Source
    from monitor.config.settings import Settings

FORMATS = ("csv", "json", "influx", "telegraf", "prometheus", "remote-write", "otlp", "otlp-json", "graphite")

_OPTIONS = (
    click.argument("files", metavar="FILE...", nargs=-1, type=click.Path(allow_dash=True, path_type=Path)),
    click.option("--format", type=click.Choice(FORMATS), help="By default, each file's name and look tell."),
    click.option("--joint", is_flag=True, help="Judge each file's columns together, as one series."),
    click.option(
        "--label-column",
        "labels",
        multiple=True,
        metavar="NAME",
        help="A CSV column that tells series apart.",
    ),
    click.option("--timezone", metavar="ZONE", help="The zone of CSV times that name none.  [default: UTC]"),
    click.option(
        "--time-format", metavar="PATTERN", help="How CSV times are written, like '%d/%m/%Y %H:%M'."
    ),
    click.option(
        "--query",
        multiple=True,
        metavar="[NAME=]PROMQL",
        help="Read this query's history from Prometheus; may be repeated.",
    ),
    click.option("--prometheus", metavar="URL", help="The server to ask; by default the configured one."),
    click.option(
        "--topic", multiple=True, metavar="NAME", help="Read what this topic holds; may be repeated."
    ),
    click.option(
        "--brokers", metavar="HOST:PORT", help="The topic's brokers; by default the configured ones."
    ),
    click.option(
        "--since", default="3w", show_default=True, metavar="TIME", help="Where a query or topic starts."
    ),
    click.option("--until", metavar="TIME", help="Where it ends.  [default: now]"),
    click.option(
        "--step", metavar="TIME", help="Between the query's points.  [default: prometheus.step, or 1m]"
    ),
)


def source_options(command: Callable[..., None]) -> Any:
    return reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), command)


def sources(
    settings: "Settings",
    files: Sequence[Path],
    format: Any,
    labels: Sequence[str],
    timezone: str | None,
    time_format: str | None,
    query: Sequence[str],
    prometheus: str | None,
    topic: Sequence[str],
    brokers: str | None,
    truth: bool = True,
    **span: Any,
) -> list["Source"]:
    from zoneinfo import ZoneInfo

    from monitor.backtest.inputs import Reader
    from monitor.config.types import read_value
    from monitor.files.columns import Reading
    from monitor.files.times import TimeStyle

    asked = sum(map(bool, (files, query or prometheus, topic or brokers)))
    configured = settings.prometheus or (settings.kafka.topic_names and not prometheus)
    if asked > 1 or not (files or query or topic or configured):
        raise click.UsageError(
            "Give either FILE... (- for standard input), --query, --topic, or a --config that has an input."
        )
    if topic or brokers or not (asked or settings.prometheus):
        return [_topics(settings, topic, brokers, format, span["since"], span["until"])]
    if not files:
        from monitor.backtest.query import Query

        return [Query(settings, query, prometheus, **span).read]
    try:
        zone = read_value(ZoneInfo, timezone) if timezone else None
    except ValueError as error:
        raise MonitorError(str(error)) from None
    reader = Reader(settings, format, Reading(TimeStyle(zone, time_format), labels, truth=truth))
    return [partial(reader.read, path) for path in dict.fromkeys(files)]


def _topics(
    settings: "Settings",
    topics: Sequence[str],
    brokers: str | None,
    format: Any,
    since: str,
    until: str | None,
) -> "Source":
    from msgspec.structs import replace

    from monitor.backtest.topics import read_topics
    from monitor.config.kafka import Kafka

    kafka = settings.kafka
    try:
        if brokers and Kafka(brokers=brokers).addresses != kafka.addresses:
            kafka = Kafka(brokers=brokers, topics=kafka.topics)  # a login is for the configured brokers alone
        kafka = replace(kafka, topics=tuple(topics) or kafka.topics, dead_letter_topic=None)
    except ValueError as error:
        raise MonitorError(str(error)) from None
    if not (kafka.addresses and kafka.topic_names) or format == "csv":
        raise click.UsageError("Reading from Kafka needs --brokers, --topic and a format of messages.")
    return partial(
        read_topics, replace(settings, kafka=kafka, format=format or settings.format), since, until
    )


def title(source: Mapping[str, Any]) -> str:
    """What was read, in a few words."""
    from monitor.files.opening import name_of

    if not source["files"]:
        return ", ".join(source["query"] or source["topic"]) or "the configured input"
    first, *others = source["files"]
    return name_of(Path(first.name)) + (f" and {len(others)} more" if others else "")


def show(lines: Sequence[str], err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo("\n".join(lines).encode(encoding, "backslashreplace"), err=err)


def fail_on(faults: Sequence[MonitorError]) -> None:
    """End the command with an error for each source that could not be read."""
    for fault in faults[:-1]:
        click.ClickException(str(fault)).show()
    if faults:
        raise faults[-1]
