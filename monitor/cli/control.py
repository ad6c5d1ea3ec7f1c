"""`monitor silence` and `monitor relearn`, which act on a running daemon."""

from typing import Any

import click

from monitor.cli.remote import ask, daemon_options, moment
from monitor.core.text import printable


def _line(silence: dict[str, str]) -> str:
    start, end = (silence[name][:19].replace("T", " ") for name in ("starts_at", "ends_at"))
    line = f"{silence['id']}  from {start} until {end} UTC  {silence['matcher']}  {silence['comment']}"
    warning = f"\nWarning: {printable(silence['warning'])}" if silence.get("warning") else ""
    return printable(line.rstrip()) + warning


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
    if [matcher is not None, listing, ending is not None].count(True) != 1:
        raise click.UsageError("give one of MATCHER, --list and --end ID")
    if matcher is not None:
        asked = {"matcher": matcher, "for": duration, "comment": comment}
        asked |= {} if start is None else {"starts_at": moment(start, ahead=True)}
        click.echo(f"Silenced: {_line(ask(daemon, 'POST', 'silences', **asked))}")
    elif ending is not None:
        ask(daemon, "DELETE", "silences", ending)
        click.echo(f"Ended the silence {ending}.")
    else:
        silences = ask(daemon, "GET", "silences")["silences"]
        click.echo("\n".join(map(_line, silences)) or "No silence is in force.")


@click.command()
@click.argument("matcher")
@daemon_options
def relearn(matcher: str, **daemon: Any) -> None:
    """Forget what matching series have learned.

    Use it after a deliberate change. Their open incidents end as `new_normal`.
    """
    count = ask(daemon, "POST", "relearn", matcher=matcher)["relearned"]
    if not count:
        raise click.ClickException(f"no series matches {matcher}")
    click.echo(f"Relearning {count} series.")
