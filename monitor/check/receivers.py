"""Trying the receivers."""

import socket
from collections.abc import Iterator
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from monitor.check.finding import Finding
from monitor.config.alerts import HttpReceiver
from monitor.config.settings import Settings
from monitor.core.clock import SECOND
from monitor.notify import send_test_alert

_PORTS = {"http": 80, "https": 443}


def try_receivers(settings: Settings, test_alert: bool) -> Iterator[Finding]:
    receivers = settings.alerts.all_receivers()
    if not receivers:
        text = "none is configured, so alerts would only be recorded"
        yield Finding("FAIL" if test_alert else "note", "receivers", text)
    elif test_alert:
        for label, error in send_test_alert(settings).items():
            yield Finding("FAIL" if error else "ok", f"receiver {label}", error or "took a test alert")
    else:
        yield from (_knock(receiver) for receiver in receivers if isinstance(receiver, HttpReceiver))


def _knock(receiver: HttpReceiver) -> Finding:
    """Connect and send nothing: any request might page someone. The rest of the URL is a secret."""
    subject, url = f"receiver {receiver.label}", urlsplit(receiver.url.reveal())
    host, port = url.hostname or "", url.port or _PORTS[url.scheme]
    if getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(host):
        return Finding("note", subject, "it is behind a proxy, so only --test-alert can try it")
    try:
        socket.create_connection((host, port), receiver.timeout / SECOND).close()
    except (OSError, UnicodeError) as error:
        return Finding(
            "FAIL", subject, f"cannot reach {host}:{port} ({getattr(error, 'strerror', None) or error})"
        )
    return Finding("ok", subject, f"{host}:{port} accepts connections; --test-alert sends it an alert")
