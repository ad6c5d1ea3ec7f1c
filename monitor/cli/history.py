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
    click.option("--since", default="3w", show_default=True, metavar="TIME", help="Where the query starts."),
    click.option("--until", metavar="TIME", help="Where the query ends.  [default: now]"),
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
    truth: bool = True,
    **span: Any,
) -> list["Source"]:
    from zoneinfo import ZoneInfo

    from monitor.backtest.inputs import Reader
    from monitor.config.types import read_value
    from monitor.files.columns import Reading
    from monitor.files.times import TimeStyle

    if (query or prometheus) if files else not (query or settings.prometheus):
        raise click.UsageError("Give either FILE... (- for standard input) or --query.")
    if not files:
        from monitor.backtest.query import Query

        return [Query(settings, query, prometheus, **span).read]
    try:
        zone = read_value(ZoneInfo, timezone) if timezone else None
    except ValueError as error:
        raise MonitorError(str(error)) from None
    reader = Reader(settings, format, Reading(TimeStyle(zone, time_format), labels, truth=truth))
    return [partial(reader.read, path) for path in dict.fromkeys(files)]


def title(source: Mapping[str, Any]) -> str:
    """What was read, in a few words."""
    from monitor.files.opening import name_of

    if not source["files"]:
        return ", ".join(source["query"]) or "the configured queries"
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
