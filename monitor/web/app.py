"""The routes: metrics, health, the page, and the JSON API."""

import gzip
import hmac
import ipaddress
import re
import threading
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from flask import Flask, Response, abort, request
from prometheus_client import CollectorRegistry
from werkzeug.exceptions import HTTPException

from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.core.clock import DAY, from_datetime
from monitor.core.delivery import Silence
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.metrics.exposition import Exposition
from monitor.metrics.live import LiveState
from monitor.web.documents import notices
from monitor.web.feedback import FeedbackRoutes
from monitor.web.hooks import Hooks
from monitor.web.messages import json_response, view
from monitor.web.page import library_path, packed_library, render_page
from monitor.web.problems import ProblemRoutes
from monitor.web.queries import Queries
from monitor.web.recorder import Recorder
from monitor.web.records import Records
from monitor.web.replica import Replica, Replicas
from monitor.web.search import BadSearch

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LONGEST_SILENCE = 366 * DAY
TOKEN_HEADER = "X-Monitor-Token"
"""For when a proxy's own login takes up the Authorization header."""

_ASKING, _TRYING = 3, 1
"""So many threads may ask Prometheus, and try a rule. The others stay free for probes and scrapes."""
_COMPRESS_ABOVE = 1024
_PRIVATE_SUFFIXES = (".localhost", ".internal")


class App:
    """A WSGI application, as `wsgi`. With `local`, it refuses to answer under a public host name."""

    def __init__(
        self,
        settings: Settings,
        live: LiveState,
        registry: CollectorRegistry,
        hooks: Hooks,
        recorder: Recorder,
        local: bool,
    ) -> None:
        self._http, self._hooks = settings.http, hooks
        self._exposition = Exposition(settings, live, registry)
        self.replica = Replica(live, recorder.archive, hooks.describe)
        replicas = Replicas(self.replica, hooks.gather)
        self._records = Records(settings, replicas, recorder, hooks.alerting)
        self._page = render_page("Anomaly monitor")
        self.wsgi = Flask(__name__, static_folder=None)
        views: dict[str, Callable[[], Response]] = {
            "/": lambda: Response(self._page, mimetype="text/html"),
            f"/{library_path()}": _library,
            "/metrics": lambda: Response(self._exposition.render(), content_type=METRICS_TYPE),
            "/healthz": lambda: self._health("live"),
            "/readyz": lambda: self._health("ready"),
        }
        for path, page in views.items():
            self.wsgi.add_url_rule(path, path, page)
        for name, work in self._routes(Queries(replicas, self._records, recorder, hooks)).items():
            method, path = name.split()
            answer = view(work, 201 if method == "POST" and path != "relearn" else 200)
            self.wsgi.add_url_rule(f"/api/v1/{path}", name, answer, methods=[method])
        if local:
            self.wsgi.before_request(self._check_host)
        self.wsgi.before_request(self._check_token)
        self.wsgi.after_request(_finish)
        for refusal in (HTTPException, msgspec.DecodeError, BadSearch, MonitorError):
            self.wsgi.register_error_handler(refusal, _refuse)

    def reconfigure(self, settings: Settings) -> None:
        """Everything but `http.listen` takes effect."""
        self._http = settings.http
        self._records.settings = settings
        self._exposition.reconfigure(settings)

    def _check_host(self) -> None:
        """A web site can point its own name at 127.0.0.1, and then read us through a visitor's browser."""
        host = urlsplit(f"//{request.host}").hostname or ""
        if (
            "." in host
            and not host.endswith(_PRIVATE_SUFFIXES)
            and host != urlsplit(self._http.base_url).hostname
        ):
            try:
                ipaddress.ip_address(host)
            except ValueError:
                abort(421, f"to reach the monitor as {host}, set http.url to that address")

    def _check_token(self) -> None:
        if request.method in ("GET", "HEAD", "OPTIONS") or request.url_rule is None:
            return
        if self._http.token is None:
            abort(403, "the monitor takes no changes until it has a token: set http.token or MONITOR_TOKEN")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if TOKEN_HEADER in request.headers:
            scheme, token = "bearer", request.headers[TOKEN_HEADER]
        # WSGI hands over a header's bytes as Latin-1.
        right = hmac.compare_digest(
            token.strip().encode("latin-1"), self._http.token.reveal().strip().encode()
        )
        if scheme.lower() != "bearer" or not right:
            abort(401, "the token is missing or wrong")

    def _health(self, aspect: str) -> Response:
        health = self._hooks.health()
        good = getattr(health, aspect)
        text = health.detail or ("ok" if good else f"not {aspect}")
        return Response(f"{text}\n", 200 if good else 503, mimetype="text/plain")

    def _routes(self, queries: Queries) -> dict[str, Callable]:
        alerting, feedback = self._hooks.alerting, self._hooks.feedback
        problems = ProblemRoutes(alerting, self._records)
        return {
            "GET status": queries.status,
            "GET problems": problems.listed,
            "GET problems/<id>": problems.one,
            "GET incidents": self._records.listed,
            "GET series": queries.search,
            "GET series/detail": queries.detail,
            "GET series/chart": queries.chart,
            "GET series/stored": _in_turns(queries.stored, _ASKING, "Prometheus is busy with other charts"),
            "GET series/what-if": _in_turns(queries.what_if, _TRYING, "another rule is being tried just now"),
            "GET notifications": lambda: {"notifications": notices(alerting.notices())},
            "GET silences": lambda: {"silences": alerting.silences()},
            "POST silences": self._silence,
            "DELETE silences/<id>": self._unsilence,
            "POST relearn": self._relearn,
            **(FeedbackRoutes(feedback).routes() if feedback else {}),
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
        return self._hooks.alerting.silence(matcher, for_, comment, start)

    def _unsilence(self, id: str) -> dict:
        return {} if self._hooks.alerting.unsilence(id) else abort(404, "no such silence")

    def _relearn(self, matcher: Matcher) -> dict:
        return {"relearned": self._hooks.relearn(matcher)}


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
        return json_response({"error": error.description}, error.code)
    text = re.sub(r"(?s)^(.*) - at `\$\.([\w.]+)`$", r"\2: \1", str(error))
    return json_response({"error": text}, 503 if isinstance(error, MonitorError) else 400)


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
