"""What `replay` and `evaluate` share: the options that say which history to read, and how."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import click

from monitor.cli.options import FORMATS, together
from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.backtest.inputs import Playlist
    from monitor.config.settings import Settings

source_options = together(
    click.argument("files", metavar="FILE...", nargs=-1, type=click.Path(allow_dash=True, path_type=Path)),
    click.option(
        "--format", type=click.Choice(("csv", *FORMATS)), help="By default, each file's name and look tell."
    ),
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


def playlist(settings: "Settings", truth: bool, files: Sequence[Path], **given: Any) -> "Playlist":
    """`given` are the other options, but for `joint`. With `truth`, a table's `label` column is kept."""
    from monitor.backtest.inputs import Playlist, Reader
    from monitor.config.types import read_value

    query, url, topic, brokers = (given[name] for name in ("query", "prometheus", "topic", "brokers"))
    span = given["since"], given["until"]
    asked = sum(map(bool, (files, query or url, topic or brokers)))
    configured = settings.prometheus or (settings.kafka.topic_names and not url)
    if asked > 1 or not (files or query or topic or configured):
        raise click.UsageError(
            "Give either FILE... (- for standard input), --query, --topic, or a --config that has an input."
        )
    if files:
        from monitor.files.columns import Reading
        from monitor.files.opening import name_of
        from monitor.files.times import TimeStyle

        try:
            zone = read_value(ZoneInfo, given["timezone"]) if given["timezone"] else None
        except ValueError as error:
            raise MonitorError(str(error)) from None
        reading = Reading(TimeStyle(zone, given["time_format"]), given["labels"], truth=truth)
        read = Reader(settings, given["format"], reading).read
        title = name_of(Path(files[0].name)) + (f" and {len(files) - 1} more" if files[1:] else "")
        return Playlist([partial(read, path) for path in dict.fromkeys(files)], title)
    from monitor.backtest.servers import read_query, read_topics

    if topic or brokers or not (asked or settings.prometheus):
        kafka = settings.kafka
        if not ((brokers or kafka.addresses) and (topic or kafka.topic_names)) or given["format"] == "csv":
            raise click.UsageError("Reading from Kafka needs --brokers, --topic and a format of messages.")
        source = partial(read_topics, settings, topic, brokers, given["format"], span)
    else:
        source = partial(read_query, settings, query, url, given["step"], span)
    return Playlist([source], ", ".join(query or topic) or "the configured input")


def fail_on(faults: Sequence[MonitorError]) -> None:
    """End the command with an error for each source that could not be read."""
    for fault in faults[:-1]:
        click.ClickException(str(fault)).show()
    if faults:
        raise faults[-1]
