"""The routes: metrics, health, the page, and the JSON API."""

import gzip
import hmac
import ipaddress
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from flask import Flask, Response, abort, request
from prometheus_client import CollectorRegistry
from werkzeug.exceptions import HTTPException

from monitor.config.settings import Settings
from monitor.config.types import Duration, Section
from monitor.core.clock import DAY, SECOND, from_datetime
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.core.times import MOST_SECONDS
from monitor.metrics.exposition import Exposition
from monitor.metrics.live import LiveState
from monitor.web.documents import notices
from monitor.web.feedback import FeedbackRoutes
from monitor.web.hooks import Hooks
from monitor.web.messages import Paging, SearchText, arguments, body, json_response
from monitor.web.page import library_path, packed_library, render_page
from monitor.web.problems import ProblemRoutes
from monitor.web.queries import FILTERS, Queries
from monitor.web.recorder import Recorder
from monitor.web.records import Records
from monitor.web.replica import Replica, Replicas
from monitor.web.search import BadSearch
from monitor.web.what_if import Trial

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LONGEST_SILENCE = 366 * DAY
TOKEN_HEADER = "X-Monitor-Token"
"""For when a proxy's own login takes up the Authorization header."""

_ASKING_PROMETHEUS, _TRYING_RULES = 3, 1
"""So many threads may do each. The others stay free for probes and scrapes."""
_COMPRESS_ABOVE = 1024
_PRIVATE_SUFFIXES = (".localhost", ".internal")
_Time = Annotated[int, msgspec.Meta(ge=0, le=MOST_SECONDS * SECOND)]


class _Search(Paging, frozen=True, kw_only=True):
    match: SearchText = ""
    state: str | None = None
    sort: Literal["score", "name", "value"] = "score"

    def __post_init__(self) -> None:
        if self.state not in (None, *FILTERS):
            raise ValueError(f"state is one of {', '.join(FILTERS)}")


class _IncidentSearch(Paging, frozen=True, kw_only=True):
    status: Literal["firing", "resolved"] = "firing"
    sort: Literal["gravity", "newest", "peak"] | None = None


class _OneSeries(Section, frozen=True, kw_only=True):
    series: str
    incident: str | None = None


class _Span(Section, frozen=True, kw_only=True):
    series: str
    start: _Time
    end: _Time

    def __post_init__(self) -> None:
        if self.start >= self.end:
            raise ValueError("start must be before end")


class _Relearn(Section, frozen=True, kw_only=True):
    matcher: Matcher


class _NewSilence(_Relearn, frozen=True, kw_only=True):
    duration: Duration = msgspec.field(name="for")
    comment: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    starts_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.duration <= LONGEST_SILENCE:
            raise ValueError("a silence lasts longer than 0 and at most 366d")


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
        self._http = settings.http
        self._hooks = hooks
        self._exposition = Exposition(settings, live, registry)
        self.replica = Replica(live, recorder.archive, hooks.describe)
        replicas = Replicas(self.replica, hooks.gather)
        self._records = Records(settings, replicas, recorder, hooks.alerting)
        self._queries = Queries(replicas, self._records, recorder, hooks)
        self._trying_rules = threading.Semaphore(_TRYING_RULES)
        self._asking_prometheus = threading.Semaphore(_ASKING_PROMETHEUS)
        self._page = render_page("Anomaly monitor")
        self.wsgi = Flask(__name__, static_folder=None)
        routes: tuple[tuple[str, str, Callable[..., Response]], ...] = (
            ("GET", "/", lambda: Response(self._page, mimetype="text/html")),
            ("GET", f"/{library_path()}", _library),
            ("GET", "/metrics", lambda: Response(self._exposition.render(), content_type=METRICS_TYPE)),
            ("GET", "/healthz", lambda: self._health("live")),
            ("GET", "/readyz", lambda: self._health("ready")),
            ("GET", "/api/v1/status", lambda: json_response(self._queries.status())),
            ("GET", "/api/v1/incidents", self._incidents),
            ("GET", "/api/v1/series", self._search),
            ("GET", "/api/v1/series/detail", self._detail),
            ("GET", "/api/v1/series/chart", self._chart),
            ("GET", "/api/v1/series/stored", self._stored),
            ("GET", "/api/v1/series/what-if", self._what_if),
            ("GET", "/api/v1/notifications", self._notifications),
            ("GET", "/api/v1/silences", lambda: json_response({"silences": hooks.alerting.silences()})),
            ("POST", "/api/v1/silences", self._silence),
            ("DELETE", "/api/v1/silences/<silence_id>", self._unsilence),
            ("POST", "/api/v1/relearn", self._relearn),
            *ProblemRoutes(hooks.alerting, self._records).routes(),
            *(FeedbackRoutes(hooks.feedback).routes() if hooks.feedback else ()),
        )
        for method, path, view in routes:
            self.wsgi.add_url_rule(path, f"{method} {path}", view, methods=[method])
        if local:
            self.wsgi.before_request(self._check_host)
        self.wsgi.before_request(self._check_token)
        self.wsgi.after_request(_finish)
        self.wsgi.register_error_handler(
            HTTPException, lambda e: json_response({"error": e.description}, e.code)
        )
        self.wsgi.register_error_handler(msgspec.DecodeError, _refuse)
        self.wsgi.register_error_handler(BadSearch, _refuse)
        self.wsgi.register_error_handler(MonitorError, lambda e: json_response({"error": str(e)}, 503))

    def reconfigure(self, settings: Settings) -> None:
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

    def _incidents(self) -> Response:
        asked = arguments(_IncidentSearch)
        sort = asked.sort or ("newest" if asked.status == "resolved" else "gravity")
        return json_response(self._records.listed(asked.status, asked.q, sort, asked.offset, asked.limit))

    def _search(self) -> Response:
        asked = arguments(_Search)
        text, strict = asked.match or asked.q, bool(asked.match)
        return json_response(
            self._queries.search(text, strict, asked.state, asked.sort, asked.offset, asked.limit)
        )

    def _detail(self) -> Response:
        asked = arguments(_OneSeries)
        detail = self._queries.detail(asked.series, asked.incident)
        return json_response(detail) if detail else abort(404, "this monitor knows no such series")

    def _chart(self) -> Response:
        asked = arguments(_Span)
        return json_response(self._queries.chart(asked.series, asked.start, asked.end))

    def _stored(self) -> Response:
        asked = arguments(_Span)
        with _turn(self._asking_prometheus, "Prometheus is busy with other charts"):
            return json_response(self._queries.stored(asked.series, asked.start, asked.end))

    def _what_if(self) -> Response:
        with _turn(self._trying_rules, "another rule is being tried just now"):
            outcome = self._queries.what_if(arguments(Trial))
        return (
            json_response(outcome)
            if outcome
            else abort(404, "only a single series that is judged can be tried")
        )

    def _notifications(self) -> Response:
        return json_response({"notifications": notices(self._hooks.alerting.notices())})

    def _silence(self) -> Response:
        asked = body(_NewSilence)
        start = from_datetime(asked.starts_at) if asked.starts_at else None
        return json_response(
            self._hooks.alerting.silence(asked.matcher, asked.duration, asked.comment, start), 201
        )

    def _unsilence(self, silence_id: str) -> Response:
        return (
            json_response({}) if self._hooks.alerting.unsilence(silence_id) else abort(404, "no such silence")
        )

    def _relearn(self) -> Response:
        return json_response({"relearned": self._hooks.relearn(body(_Relearn).matcher)})


@contextmanager
def _turn(room: threading.Semaphore, busy: str) -> Iterator[None]:
    """For slow work that may ask Prometheus."""
    if not room.acquire(blocking=False):
        abort(429, busy)
    try:
        yield
    except MonitorError as error:
        abort(424, str(error))
    finally:
        room.release()


def _library() -> Response:
    """Every browser takes gzip."""
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=31536000, immutable"}
    return Response(packed_library(), headers=headers, mimetype="text/javascript")


def _refuse(error: Exception) -> Response:
    return json_response({"error": re.sub(r"(?s)^(.*) - at `\$\.([\w.]+)`$", r"\2: \1", str(error))}, 400)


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
