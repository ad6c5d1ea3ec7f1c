"""A webhook receiver that records what it is sent and answers as it is told."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.ports import HOST, free_port


@dataclass(frozen=True)
class Reply:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    delay: float = 0.0


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    time: float
    """`time.time()` on arrival."""
    status: int | None = None
    """What it was answered."""

    def json(self):
        return json.loads(self.body)


class Webhook:
    """Answers with the replies that `script` has queued, and after them with `reply`.

    A reply is a status, a `Reply`, or a function from the `Request` to either. Between `stop` and
    `start`, connections are refused. As a context manager it starts and stops.
    """

    def __init__(self, reply=200, tls=None):
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.port}/hook"
        self._tls = tls
        self.reply = reply
        self.requests = []
        self._script = deque()
        self._server = None

    def script(self, *replies):
        self._script.extend(replies)

    def accepted(self):
        """The requests that were answered with success."""
        return [request for request in list(self.requests) if 200 <= request.status < 300]

    def alerts(self, **fields):
        """The events in accepted bodies, in order, that have these values: `alerts(status="firing")`."""
        events = (event for request in self.accepted() for event in request.json()["alerts"])
        return [event for event in events if all(event.get(name) == fields[name] for name in fields)]

    def answer(self, request):
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = self.reply
        reply = reply(request) if callable(reply) else reply
        reply = Reply(reply) if isinstance(reply, int) else reply
        request.status = reply.status
        self.requests.append(request)
        return reply

    def start(self):
        self._server = ThreadingHTTPServer((HOST, self.port), _Handler)
        self._server.webhook = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def stop(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        with suppress(ConnectionError):  # the sender may time out or be killed at any moment
            body = self.rfile.read(length)
            if len(body) == length:
                request = Request(self.command, self.path, self.headers, body, time.time())
                self._send(self.server.webhook.answer(request))

    do_GET = do_PUT = do_POST

    def _send(self, reply):
        time.sleep(reply.delay)
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_):
        pass
