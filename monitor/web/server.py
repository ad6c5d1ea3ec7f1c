"""The HTTP server, on threads of its own."""

import ipaddress
import logging
import os
import socket
import threading
from functools import partial
from typing import Any

import waitress
from prometheus_client import CollectorRegistry, disable_created_metrics
from waitress import wasyncore

from monitor.config.serving import Http, format_address
from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.metrics.live import LiveState
from monitor.web.app import App
from monitor.web.hooks import Hooks
from monitor.web.recorder import Recorder

THREADS = 6
REQUEST_BYTES = 1 << 18
_RESPONSE_IN_MEMORY = 1 << 30
"""waitress would spool larger responses to a temporary file, which a full disk refuses."""
_STOP_SECONDS = 5


class Server:
    """Binds when it is made, so that a taken port is reported before anything else starts."""

    def __init__(
        self,
        settings: Settings,
        live: LiveState,
        registry: CollectorRegistry,
        hooks: Hooks,
        recorder: Recorder,
    ) -> None:
        listener = _bind(settings.http)
        host, port = listener.getsockname()[:2]
        self.address = format_address(host, port)
        disable_created_metrics()
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
        self._app = App(settings, live, registry, hooks, recorder, ipaddress.ip_address(host).is_loopback)
        self.answer, self.reconfigure = self._app.replica.answer, self._app.reconfigure
        self._channels: dict[int, Any] = {}
        self._server = waitress.create_server(
            self._app.wsgi,
            self._channels,
            sockets=[listener],
            threads=THREADS,
            ident="anomaly-monitor",
            max_request_body_size=REQUEST_BYTES,
            max_request_header_size=REQUEST_BYTES,
            outbuf_overflow=_RESPONSE_IN_MEMORY,
            asyncore_use_poll=True,
        )
        self._thread = threading.Thread(target=self._server.run, name="http", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.task_dispatcher.shutdown(timeout=_STOP_SECONDS)
        close = partial(wasyncore.close_all, self._channels)
        if self._thread.is_alive():
            # The loop ends once it has no sockets, which only its own thread may close.
            self._server.trigger.pull_trigger(close)
            self._thread.join(_STOP_SECONDS)
        else:
            close()


def _bind(http: Http) -> socket.socket:
    host, port = http.address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((socket.getaddrinfo(host, port, family)[0][4][0], port), family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "unknown host"
        raise MonitorError(f"cannot listen on {http.listen}: {cause}; choose another with --listen") from None
