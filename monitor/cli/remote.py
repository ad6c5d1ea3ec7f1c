"""What the commands that act on a running daemon share: finding it, and asking its API."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

import click

from monitor.cli import options
from monitor.core.clock import parse_duration, to_datetime, wall_clock
from monitor.core.errors import MonitorError
from monitor.core.times import parse_time

_TIMEOUT_SECONDS = 60.0
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}

daemon_options = options.together(
    options.config,
    options.setting("--listen", metavar="HOST:PORT", help="The daemon; 127.0.0.1:9750 by default."),
    options.setting("--url", metavar="URL", help="The daemon's address, if it is behind a proxy."),
    options.token,
)


def ask(daemon: dict[str, Any], method: str, *path: str, **body: str) -> dict[str, Any]:
    """`daemon` holds those options. Without a URL, it is the one that they would start on this machine."""
    import httpx

    from monitor.config.serving import format_address

    http, url = options.settings(**daemon).http, daemon["url"]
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


def moment(text: str, ahead: bool = False) -> str:
    """A time for the API. A duration counts back from now, unless the time is `ahead`."""
    span = "0" if text == "now" else text.removeprefix("+") if ahead else text.removesuffix("ago")
    for read in (
        lambda: wall_clock() + (1 if ahead else -1) * parse_duration(span),
        lambda: parse_time(text),
    ):
        with suppress(ValueError, OverflowError):
            return to_datetime(read()).isoformat()
    example = "2030-01-31T22:00+01:00 or +3h" if ahead else "2026-03-01T14:05Z, or 2h"
    raise click.UsageError(f"{text!r} is not a time; write it like {example}")
