"""`monitor silence`, `relearn`, `feedback` and `change`, which act on a running daemon through its API."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import click

from monitor.cli import options
from monitor.core.clock import parse_duration, parse_time, to_datetime, wall_clock
from monitor.core.errors import MonitorError
from monitor.core.text import printable

_Entry = dict[str, Any]

_TIMEOUT_SECONDS = 60.0
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}

_daemon_options = options.together(
    options.config,
    options.setting("--listen", metavar="HOST:PORT", help="The daemon; 127.0.0.1:9750 by default."),
    options.setting("--url", metavar="URL", help="The daemon's address, if it is behind a proxy."),
    options.token,
)


def _ask(given: dict[str, Any], method: str, *path: str, **body: str) -> dict[str, Any]:
    """`given` are a command's options. Without a URL, it asks the daemon that they would start here."""
    import httpx

    from monitor.config.settings import format_address

    url = given["url"]
    http = options.settings(given["config"], listen=given["listen"], url=url, token=given["token"]).http
    host, port = http.address
    base = url.rstrip("/") if url else f"http://{format_address(_LOOPBACK_FOR.get(host, host), port)}"
    shown = base.partition("://")[2].rpartition("@")[2]  # without the password that a proxy may want
    headers = {b"authorization": f"Bearer {http.token.reveal().strip()}".encode()} if http.token else {}
    target = "/".join([base, "api/v1", *(quote(part, safe="") for part in path)])
    try:
        reply = httpx.request(
            method, target, json=body or None, headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=bool(url)
        )
    except httpx.LocalProtocolError:  # its text quotes the token
        raise MonitorError("the token holds a character that HTTP forbids") from None
    except (httpx.TransportError, httpx.InvalidURL) as error:
        advice = "is it running, and is --listen or --url right?"
        raise MonitorError(f"cannot reach the monitor at {shown} ({error}); {advice}") from None
    try:
        answer = reply.json()
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise MonitorError(f"{shown} does not answer as the monitor (status {reply.status_code})")
    if reply.status_code == httpx.codes.UNAUTHORIZED and not http.token:
        raise MonitorError("the monitor asks for its token; set MONITOR_TOKEN, or give --config")
    if not reply.is_success:
        raise MonitorError(str(answer.get("error", f"{shown} answered {reply.status_code}")))
    return answer


def _moment(text: str, ahead: bool = False) -> str:
    """A time for the API. A duration counts back from now, unless the time is `ahead`."""
    span = "0" if text == "now" else text.removeprefix("+") if ahead else text.removesuffix("ago")
    with suppress(ValueError, OverflowError):
        return to_datetime(wall_clock() + (1 if ahead else -1) * parse_duration(span)).isoformat()
    with suppress(ValueError, OverflowError):
        return to_datetime(parse_time(text)).isoformat()
    example = "2030-01-31T22:00+01:00 or +3h" if ahead else "2026-03-01T14:05Z, or 2h"
    raise click.UsageError(f"{text!r} is not a time; write it like {example}")


def _silence_line(silence: dict[str, str]) -> str:
    start, end = (silence[name][:19].replace("T", " ") for name in ("starts_at", "ends_at"))
    line = f"{silence['id']}  from {start} until {end} UTC  {silence['matcher']}  {silence['comment']}"
    warning = f"\nWarning: {printable(silence['warning'])}" if silence.get("warning") else ""
    return printable(line.rstrip()) + warning


@options.main.command()
@click.argument("matcher", required=False)
@click.option("--for", "duration", default="2h", show_default=True, metavar="DURATION", help="How long.")
@click.option("--from", "start", metavar="TIME", help="When it starts: RFC 3339, or +DURATION from now.")
@click.option("--comment", default="", metavar="TEXT", help="Why, for whoever sees the silence.")
@click.option("--list", "listing", is_flag=True, help="Show the silences in force or scheduled.")
@click.option("--end", "undo", metavar="ID", help="End a silence early.")
@_daemon_options
def silence(matcher: str | None, duration: str, start: str | None, comment: str, **given: Any) -> None:
    """Keep matching alerts from every receiver for a while.

    MATCHER is like 'cpu{host="a"}' or '{zone=~"b|c"}'. Alerts that are still queued are covered too.
    Those already sent still get their end, and one that outlasts the silence is sent then.
    """
    if not _one_task(matcher, given):
        raise click.UsageError("give one of MATCHER, --list and --end ID")
    if matcher is not None:
        asked = {"matcher": matcher, "for": duration, "comment": comment}
        asked |= {} if start is None else {"starts_at": _moment(start, ahead=True)}
        click.echo(f"Silenced: {_silence_line(_ask(given, 'POST', 'silences', **asked))}")
    elif given["undo"] is not None:
        _ask(given, "DELETE", "silences", given["undo"])
        click.echo(f"Ended the silence {given['undo']}.")
    else:
        silences = _ask(given, "GET", "silences")["silences"]
        click.echo("\n".join(map(_silence_line, silences)) or "No silence is in force.")


@options.main.command()
@click.argument("matcher")
@_daemon_options
def relearn(matcher: str, **given: Any) -> None:
    """Forget what matching series have learned.

    Use it after a deliberate change. Their open incidents end as `new_normal`.
    """
    count = _ask(given, "POST", "relearn", matcher=matcher)["relearned"]
    if not count:
        raise click.ClickException(f"no series matches {matcher}")
    click.echo(f"Relearning {count} series.")


def _listing_options(noun: str) -> options.Option:
    return options.together(
        click.option("--list", "listing", is_flag=True, help=f"Show the {noun}s."),
        click.option("--json", "as_json", is_flag=True, help="With --list, print what `replay` reads."),
        click.option("--undo", metavar="ID", help=f"Withdraw a {noun}."),
        _daemon_options,
    )


@options.main.command()
@click.argument("subject", metavar="ID|MATCHER", required=False)
@click.argument("verdict", type=click.Choice(["wrong", "useful", "missed"]), required=False)
@click.option("--at", metavar="TIME", help="When the missed incident was: a date and time, or like '2h' ago.")
@click.option("--comment", default="", metavar="TEXT", help="Why, for whoever lists the verdicts.")
@_listing_options("verdict")
def feedback(subject: str | None, verdict: str | None, at: str | None, comment: str, **given: Any) -> None:
    """Say that an alert was wrong or useful, or that an incident was missed.

    \b
      monitor feedback ID wrong
      monitor feedback 'cpu{host="a"}' missed --at 2026-03-01T14:05Z

    ID is that of an alert, or of a problem for all of its alerts. After `wrong`, anomalies like it on that
    series no longer page. After `missed`, they do.
    """
    if not _one_task(subject, given) or (subject and not verdict):
        raise click.UsageError("give ID wrong, ID useful, MATCHER missed --at TIME, --list or --undo ID")
    if (verdict == "missed") != (at is not None):
        raise click.UsageError("`missed` needs --at TIME, and nothing else takes it")
    if subject is None:
        return _manage(given, "feedback", "verdict", _verdict_line)
    about = {"matcher": subject, "at": _moment(at)} if at else {"incident": subject.strip()}
    answer = _ask(given, "POST", "feedback", **about, verdict=verdict or "", comment=comment)
    for noted in answer.get("verdicts", [answer]):
        click.echo(f"Noted: {_verdict_line(noted)}")
    if verdict == "missed" and answer["peak_score"] is None:
        advice = "Check the time and its zone, or give the series a limit or a higher sensitivity."
        click.echo(
            f"Nothing unusual is remembered near that time, so this changes nothing. {advice}", err=True
        )
    return None


@options.main.command()
@click.argument("matcher", required=False)
@click.option("--note", metavar="TEXT", help="What changed, such as 'release 1.42'.")
@click.option("--at", metavar="TIME", help="A date and time, or like '10m' ago.  [default: now]")
@_listing_options("change")
def change(matcher: str | None, note: str | None, at: str | None, **given: Any) -> None:
    """Mark a deploy or another change to the matching series.

    It shows on their charts and in the alerts that follow it. A new level after it pages once, and counts as
    normal after an hour.
    """
    if not _one_task(matcher, given) or (matcher is None) != (not note):
        raise click.UsageError("give MATCHER --note TEXT, --list or --undo ID")
    if matcher is None:
        return _manage(given, "changes", "change", _change_line)
    when = {"at": _moment(at)} if at else {}
    marked = _ask(given, "POST", "changes", matcher=matcher, note=note or "", **when)
    click.echo(f"Marked: {_change_line(marked)}")
    if marked["warning"]:
        click.echo(printable(f"Warning: {marked['warning']}"), err=True)
    return None


def _one_task(subject: str | None, given: _Entry) -> bool:
    """Whether just one of adding, listing and withdrawing was asked for."""
    return [subject is not None, given["listing"], given["undo"] is not None].count(True) == 1


def _manage(given: _Entry, path: str, noun: str, line: Callable[[_Entry], str]) -> None:
    undo, as_json = given["undo"], given["as_json"]
    if undo is not None:
        _ask(given, "DELETE", path, undo)
        click.echo(f"Withdrew the {noun} {undo}.")
        return
    entries = _ask(given, "GET", path)[f"{noun}s"]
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
