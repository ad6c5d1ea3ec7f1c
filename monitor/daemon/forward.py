"""`monitor forward`: Prometheus's remote-write requests, put on a topic as they are."""

import hmac
import logging

import waitress
from kafka import KafkaProducer
from kafka.errors import KafkaError, MessageSizeTooLargeError
from werkzeug import Request, Response

from monitor.config.settings import Http, Settings
from monitor.core.clock import SECOND
from monitor.core.errors import MonitorError
from monitor.kafka.connect import connect
from monitor.kafka.end_offsets import look_up
from monitor.kafka.internals import close_producer

log = logging.getLogger(__name__)

PATH = "/api/v1/write"
_REMOTE_WRITE_1 = "application/x-protobuf", "snappy", "prometheus.WriteRequest"
_THREADS = 16
_RECORD_OVERHEAD = 1000


class Forwarder:
    """Answers only once Kafka has the request. Prometheus sends again after a 5xx, and not after a 4xx."""

    def __init__(self, producer: KafkaProducer, topic: str, http: Http, timeout: int) -> None:
        self._producer, self._topic, self._token, self._timeout = producer, topic, http.token, timeout

    def answer(self, request: Request) -> Response:
        if request.path != PATH or request.method != "POST":
            return Response(f"POST remote-write requests to {PATH}\n", 404)
        given = request.headers.get("Authorization", "").encode("latin-1")
        if self._token and not hmac.compare_digest(given, f"Bearer {self._token.reveal().strip()}".encode()):
            return Response("the token is missing or wrong\n", 401)
        proto = request.mimetype_params.get("proto", "prometheus.WriteRequest")
        if (request.mimetype, request.content_encoding, proto) != _REMOTE_WRITE_1:
            return Response("only remote write 1.0 is taken: protobuf, compressed with snappy\n", 415)
        try:
            self._producer.send(self._topic, request.get_data()).get(self._timeout / SECOND)
        except MessageSizeTooLargeError:
            return _refusal(413, "the request is too large for the topic; lower max_samples_per_send")
        except KafkaError as error:
            return _refusal(503, f"Kafka did not take the request: {error}")
        return Response(status=204)


def _refusal(status: int, cause: str) -> Response:
    log.warning("%s", cause)
    return Response(f"{cause}\n", status)


def forward(settings: Settings, http: Http, topic: str) -> None:
    """Until KeyboardInterrupt."""
    kafka, most = settings.kafka, settings.limits.message_bytes
    look_up(kafka, [topic])
    producer = connect(
        KafkaProducer,
        kafka,
        enable_idempotence=False,  # or one refused request would make it refuse all later ones
        acks="all",
        max_request_size=most + _RECORD_OVERHEAD,
        max_block_ms=kafka.timeout,
        request_timeout_ms=kafka.timeout // 2,
        delivery_timeout_ms=kafka.timeout,  # its queue has no bound, so it must give up when we do
    )
    host, port = http.address
    try:
        server = waitress.create_server(
            Request.application(Forwarder(producer, topic, http, kafka.timeout).answer),
            host=host,
            port=port,
            threads=_THREADS,
            ident="anomaly-monitor",
            max_request_body_size=most,
            inbuf_overflow=most,
        )
    except (OSError, ValueError) as error:
        raise MonitorError(f"cannot listen on {http.listen}: {error}") from None
    else:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
        log.info("started", extra={"url": f"http://{http.listen}{PATH}", "topic": topic})
        server.run()
    finally:
        close_producer(producer, 2)
