"""`monitor feedback` and `monitor change`, which tell a running daemon what it cannot know."""

import json
from collections.abc import Callable
from typing import Any

import click

from monitor.cli.options import Option, together
from monitor.cli.remote import ask, daemon_options, moment
from monitor.core.text import printable

_Entry = dict[str, Any]


def _listing_options(noun: str) -> Option:
    return together(
        click.option("--list", "listing", is_flag=True, help=f"Show the {noun}s."),
        click.option("--json", "as_json", is_flag=True, help="With --list, print what `replay` reads."),
        click.option("--undo", metavar="ID", help=f"Withdraw a {noun}."),
        daemon_options,
    )


@click.command()
@click.argument("subject", metavar="ID|MATCHER", required=False)
@click.argument("verdict", type=click.Choice(["wrong", "useful", "missed"]), required=False)
@click.option("--at", metavar="TIME", help="When the missed incident was: a date and time, or like '2h' ago.")
@click.option("--comment", default="", metavar="TEXT", help="Why, for whoever lists the verdicts.")
@_listing_options("verdict")
def feedback(
    subject: str | None,
    verdict: str | None,
    at: str | None,
    comment: str,
    listing: bool,
    as_json: bool,
    undo: str | None,
    **daemon: Any,
) -> None:
    """Say that an alert was wrong or useful, or that an incident was missed.

    \b
      monitor feedback ID wrong
      monitor feedback 'cpu{host="a"}' missed --at 2026-03-01T14:05Z

    ID is that of an alert, or of a problem for all of its alerts. After `wrong`, anomalies like it on that
    series no longer page. After `missed`, they do.
    """
    if [subject is not None, listing, undo is not None].count(True) != 1 or (subject and not verdict):
        raise click.UsageError("give ID wrong, ID useful, MATCHER missed --at TIME, --list or --undo ID")
    if (verdict == "missed") != (at is not None):
        raise click.UsageError("`missed` needs --at TIME, and nothing else takes it")
    if subject is None:
        return _manage(daemon, "feedback", "verdict", _verdict_line, as_json, undo)
    about = {"matcher": subject, "at": moment(at)} if at else {"incident": subject.strip()}
    answer = ask(daemon, "POST", "feedback", **about, verdict=verdict or "", comment=comment)
    for given in answer.get("verdicts", [answer]):
        click.echo(f"Noted: {_verdict_line(given)}")
    if verdict == "missed" and answer["peak_score"] is None:
        advice = "Check the time and its zone, or give the series a limit or a higher sensitivity."
        click.echo(
            f"Nothing unusual is remembered near that time, so this changes nothing. {advice}", err=True
        )
    return None


@click.command()
@click.argument("matcher", required=False)
@click.option("--note", metavar="TEXT", help="What changed, such as 'release 1.42'.")
@click.option("--at", metavar="TIME", help="A date and time, or like '10m' ago.  [default: now]")
@_listing_options("change")
def change(
    matcher: str | None,
    note: str | None,
    at: str | None,
    listing: bool,
    as_json: bool,
    undo: str | None,
    **daemon: Any,
) -> None:
    """Mark a deploy or another change to the matching series.

    It shows on their charts and in the alerts that follow it. A new level after it pages once, and counts as
    normal after an hour.
    """
    if [matcher is not None, listing, undo is not None].count(True) != 1 or (matcher is None) != (not note):
        raise click.UsageError("give MATCHER --note TEXT, --list or --undo ID")
    if matcher is None:
        return _manage(daemon, "changes", "change", _change_line, as_json, undo)
    marked = ask(
        daemon, "POST", "changes", matcher=matcher, note=note or "", **{"at": moment(at)} if at else {}
    )
    click.echo(f"Marked: {_change_line(marked)}")
    if marked["warning"]:
        click.echo(printable(f"Warning: {marked['warning']}"), err=True)
    return None


def _manage(
    daemon: _Entry, path: str, noun: str, line: Callable[[_Entry], str], as_json: bool, undo: str | None
) -> None:
    if undo is not None:
        ask(daemon, "DELETE", path, undo)
        click.echo(f"Withdrew the {noun} {undo}.")
        return
    entries = ask(daemon, "GET", path)[f"{noun}s"]
    for entry in entries:
        click.echo(json.dumps(entry) if as_json else line(entry))
    if not entries:
        click.echo(f"There are no {noun}s.", err=as_json)


def _minute(entry: _Entry) -> str:
    return entry["at"][:16].replace("T", " ") + " UTC"


def _verdict_line(verdict: _Entry) -> str:
    line = f"{verdict['id']}  {verdict['verdict']:6}  {_minute(verdict)}  {verdict['series']}"
    if verdict["peak_score"] is not None:
        line += f"  ({verdict['direction']}, score {verdict['peak_score']:.3g})"
    return printable(f"{line}  {verdict['comment']}".rstrip())


def _change_line(marked: _Entry) -> str:
    return printable(f"{marked['id']}  {_minute(marked)}  {marked['matcher']}  {marked['note']}")
