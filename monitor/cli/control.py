"""`monitor silence` and `monitor relearn`, which act on a running daemon."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from monitor.cli import options
from monitor.core.text import printable


def daemon_options(command: Callable[..., None]) -> Callable[..., None]:
    listen = options.setting("--listen", metavar="HOST:PORT", help="The daemon; 127.0.0.1:9750 by default.")
    url = options.setting("--url", metavar="URL", help="The daemon's address, if it is behind a proxy.")
    return options.config(listen(url(options.token(command))))


def checked(matcher: str) -> str:
    from monitor.core.matcher import Matcher

    try:
        return Matcher(matcher).text
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _line(silence: dict[str, str]) -> str:
    start, end = (silence[name][:19].replace("T", " ") for name in ("starts_at", "ends_at"))
    line = (
        f"{silence['id']}  from {start} until {end} UTC  {silence['matcher']}  {silence['comment']}".rstrip()
    )
    warning = f"\nWarning: {printable(silence['warning'])}" if silence.get("warning") else ""
    return printable(line) + warning


def moment(text: str, sign: int, example: str) -> str:
    """A time for the API. A duration counts from now: ahead with the `sign` 1, and back with -1."""
    from monitor.core.clock import parse_duration, to_datetime, wall_clock
    from monitor.core.times import parse_time

    span = "0" if text == "now" else text.removeprefix("+") if sign > 0 else text.removesuffix("ago")
    for read in (lambda: wall_clock() + sign * parse_duration(span), lambda: parse_time(text)):
        with suppress(ValueError, OverflowError):
            return to_datetime(read()).isoformat()
    raise click.UsageError(f"{text!r} is not a time; write it like {example}")


@click.command()
@click.argument("matcher", required=False)
@click.option("--for", "duration", default="2h", show_default=True, metavar="DURATION", help="How long.")
@click.option("--from", "start", metavar="TIME", help="When it starts: RFC 3339, or +DURATION from now.")
@click.option("--comment", default="", metavar="TEXT", help="Why, for whoever sees the silence.")
@click.option("--list", "listing", is_flag=True, help="Show the silences in force or scheduled.")
@click.option("--end", "ending", metavar="ID", help="End a silence early.")
@daemon_options
def silence(
    matcher: str | None,
    duration: str,
    start: str | None,
    comment: str,
    listing: bool,
    ending: str | None,
    **daemon: Any,
) -> None:
    """Keep matching alerts from every receiver for a while.

    MATCHER is like 'cpu{host="a"}' or '{zone=~"b|c"}'. Alerts that are still queued are covered too.
    Those already sent still get their end, and one that outlasts the silence is sent then.
    """
    from urllib.parse import quote

    from monitor.cli.remote import Remote

    if [matcher is not None, listing, ending is not None].count(True) != 1:
        raise click.UsageError("give one of MATCHER, --list and --end ID")
    if matcher is not None:
        asked = {"matcher": checked(matcher), "for": duration, "comment": comment}
        asked |= {} if start is None else {"starts_at": moment(start, 1, "2030-01-31T22:00+01:00 or +3h")}
        click.echo(f"Silenced: {_line(Remote(**daemon).ask('POST', 'silences', asked))}")
    elif ending is not None:
        Remote(**daemon).ask("DELETE", f"silences/{quote(ending, safe='')}")
        click.echo(f"Ended the silence {ending}.")
    else:
        silences = Remote(**daemon).ask("GET", "silences")["silences"]
        click.echo("\n".join(map(_line, silences)) or "No silence is in force.")


@click.command()
@click.argument("matcher")
@daemon_options
def relearn(matcher: str, **daemon: Any) -> None:
    """Forget what matching series have learned.

    Use it after a deliberate change. Their open incidents end as `new_normal`.
    """
    from monitor.cli.remote import Remote

    count = Remote(**daemon).ask("POST", "relearn", {"matcher": checked(matcher)})["relearned"]
    if not count:
        raise click.ClickException(f"no series matches {matcher}")
    click.echo(f"Relearning {count} series.")
