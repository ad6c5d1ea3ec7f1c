"""The HTTP server, on threads of its own: metrics, health, the page, and the JSON API."""

import gzip
import hmac
import inspect
import ipaddress
import logging
import os
import re
import socket
import threading
from collections.abc import Callable
from datetime import datetime
from functools import partial, wraps
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
import waitress
from flask import Flask, Response, abort, request
from prometheus_client import CollectorRegistry, disable_created_metrics
from waitress import wasyncore
from werkzeug.exceptions import HTTPException

from monitor.config.settings import Http, Settings, format_address
from monitor.config.types import Duration, read_value
from monitor.core.clock import DAY, from_datetime
from monitor.core.delivery import Silence
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.metrics.exposition import Exposition
from monitor.web.backend import Backend
from monitor.web.documents import notices
from monitor.web.fleet import Fleet
from monitor.web.page import library_path, packed_library, render_page
from monitor.web.records import Records
from monitor.web.search import BadSearch
from monitor.web.series import Series

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LONGEST_SILENCE = 366 * DAY
TOKEN_HEADER = "X-Monitor-Token"
"""For when a proxy's own login takes up the Authorization header."""

THREADS = 6
REQUEST_BYTES = 1 << 18
_RESPONSE_IN_MEMORY = 1 << 30
"""waitress would spool larger responses to a temporary file, which a full disk refuses."""
_STOP_SECONDS = 5
_ASKING, _TRYING = 3, 1
"""So many threads may ask Prometheus, and try a rule. The others stay free for probes and scrapes."""
_COMPRESS_ABOVE = 1024
_PRIVATE_SUFFIXES = (".localhost", ".internal")


class Server:
    """Binds when it is made, so that a taken port is reported before anything else starts."""

    def __init__(self, backend: Backend, registry: CollectorRegistry) -> None:
        listener = _bind(backend.settings.http)
        host, port = listener.getsockname()[:2]
        self.address = format_address(host, port)
        disable_created_metrics()
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
        self._backend, self._exposition = backend, Exposition(backend.settings, backend.live, registry)
        self._channels: dict[int, Any] = {}
        self._server = waitress.create_server(
            self._application(ipaddress.ip_address(host).is_loopback),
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

    def reconfigure(self, settings: Settings) -> None:
        """Everything but `http.listen` takes effect."""
        self._backend.settings = settings
        self._exposition.reconfigure(settings)

    def _application(self, local: bool) -> Flask:
        """If `local`, it refuses to answer under a public host name."""
        app, page = Flask(__name__, static_folder=None), render_page("Anomaly monitor")
        views: dict[str, Callable[[], Response]] = {
            "/": lambda: Response(page, mimetype="text/html"),
            f"/{library_path()}": _library,
            "/metrics": lambda: Response(self._exposition.render(), content_type=METRICS_TYPE),
            "/healthz": lambda: self._health("live"),
            "/readyz": lambda: self._health("ready"),
        }
        for path, answer in views.items():
            app.add_url_rule(path, path, answer)
        for name, work in self._routes().items():
            method, path = name.split()
            answer = _view(work, 201 if method == "POST" and path != "relearn" else 200)
            app.add_url_rule(f"/api/v1/{path}", name, answer, methods=[method])
        if local:
            app.before_request(self._check_host)
        app.before_request(self._check_token)
        app.after_request(_finish)
        for refusal in (HTTPException, msgspec.DecodeError, BadSearch, MonitorError):
            app.register_error_handler(refusal, _refuse)
        return app

    def _check_host(self) -> None:
        """A web site can point its own name at 127.0.0.1, and then read us through a visitor's browser."""
        host = urlsplit(f"//{request.host}").hostname or ""
        own = urlsplit(self._backend.settings.http.base_url).hostname
        if "." in host and not host.endswith(_PRIVATE_SUFFIXES) and host != own:
            try:
                ipaddress.ip_address(host)
            except ValueError:
                abort(421, f"to reach the monitor as {host}, set http.url to that address")

    def _check_token(self) -> None:
        if request.method in ("GET", "HEAD", "OPTIONS") or request.url_rule is None:
            return
        if (secret := self._backend.settings.http.token) is None:
            abort(403, "the monitor takes no changes until it has a token: set http.token or MONITOR_TOKEN")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if TOKEN_HEADER in request.headers:
            scheme, token = "bearer", request.headers[TOKEN_HEADER]
        # WSGI hands over a header's bytes as Latin-1.
        right = hmac.compare_digest(token.strip().encode("latin-1"), secret.reveal().strip().encode())
        if scheme.lower() != "bearer" or not right:
            abort(401, "the token is missing or wrong")

    def _health(self, aspect: str) -> Response:
        health = self._backend.health()
        good = getattr(health, aspect)
        text = health.detail or ("ok" if good else f"not {aspect}")
        return Response(f"{text}\n", 200 if good else 503, mimetype="text/plain")

    def _routes(self) -> dict[str, Callable]:
        fleet, records, notifier = Fleet(self._backend), Records(self._backend), self._backend.notifier
        series = Series(self._backend, records)
        return {
            "GET status": fleet.status,
            "GET problems": records.problems,
            "GET problems/<id>": records.problem,
            "GET incidents": records.incidents,
            "GET series": fleet.search,
            "GET series/detail": series.detail,
            "GET series/chart": series.chart,
            "GET series/stored": _in_turns(series.stored, _ASKING, "Prometheus is busy with other charts"),
            "GET series/what-if": _in_turns(series.what_if, _TRYING, "another rule is being tried just now"),
            "GET notifications": lambda: {"notifications": notices(notifier.notices())},
            "GET silences": lambda: {"silences": notifier.silences()},
            "POST silences": self._silence,
            "DELETE silences/<id>": self._unsilence,
            **self._backend.routes,
        }

    def _silence(
        self,
        matcher: Matcher,
        for_: Duration,
        comment: Annotated[str, msgspec.Meta(max_length=1000)] = "",
        starts_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None,
    ) -> Silence:
        if not 0 < for_ <= LONGEST_SILENCE:
            abort(400, "a silence lasts longer than 0 and at most 366d")
        start = from_datetime(starts_at) if starts_at else None
        return self._backend.notifier.silence(matcher, for_, comment, start)

    def _unsilence(self, id: str) -> dict:
        return {} if self._backend.notifier.unsilence(id) else abort(404, "no such silence")


def _bind(http: Http) -> socket.socket:
    host, port = http.address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((socket.getaddrinfo(host, port, family)[0][4][0], port), family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "unknown host"
        raise MonitorError(f"cannot listen on {http.listen}: {cause}; choose another with --listen") from None


def _view(work: Callable[..., Any], status: int) -> Callable[..., Response]:
    """The parameters of `work` say what a request may hold. `for_` is written `for`; `id` is in the path."""
    parameters = [each for each in inspect.signature(work).parameters.values() if each.name != "id"]
    fields = [
        (p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default) for p in parameters
    ]
    asked = msgspec.defstruct(
        "Asked", fields, kw_only=True, forbid_unknown_fields=True, rename=lambda name: name.removesuffix("_")
    )
    return lambda **path: _json(work(**(_read(asked) if fields else {}), **path), status)


def _read(kind: type[msgspec.Struct]) -> dict[str, Any]:
    if request.method != "POST":
        return msgspec.structs.asdict(msgspec.convert(request.args.to_dict(), kind, strict=False))
    try:
        return msgspec.structs.asdict(msgspec.json.decode(request.get_data(), type=kind, dec_hook=_read_text))
    except (UnicodeDecodeError, RecursionError, OverflowError):
        abort(400, "the body is not the JSON that is expected")


def _read_text(kind: type, written: Any) -> Any:
    if not isinstance(written, str):
        raise TypeError("Expected `str`")
    return read_value(kind, written)


def _json(document: Any, status: int | None = 200) -> Response:
    return Response(msgspec.json.encode(document), status, mimetype="application/json")


def _in_turns(work: Callable[..., dict], threads: int, busy: str) -> Callable[..., dict]:
    """For slow work that may ask Prometheus."""
    room = threading.Semaphore(threads)

    @wraps(work)
    def limited(**asked: object) -> dict:
        if not room.acquire(blocking=False):
            abort(429, busy)
        try:
            return work(**asked)
        except MonitorError as error:
            abort(424, str(error))
        finally:
            room.release()

    return limited


def _library() -> Response:
    """Every browser takes gzip."""
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=31536000, immutable"}
    return Response(packed_library(), headers=headers, mimetype="text/javascript")


def _refuse(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.description}, error.code)
    text = re.sub(r"(?s)^(.*) - at `\$\.([\w.]+)`$", r"\2: \1", str(error))
    return _json({"error": text}, 503 if isinstance(error, MonitorError) else 400)


def _finish(response: Response) -> Response:
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Content-Security-Policy"] = "frame-ancestors 'self'"  # or a site could steal a click
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    is_large = (response.content_length or 0) > _COMPRESS_ABOVE
    if request.accept_encodings["gzip"] and is_large and not response.content_encoding:
        response.set_data(gzip.compress(response.get_data(), compresslevel=1))
        response.content_encoding = "gzip"
    return response
