"""Connecting kafka-python's clients, with errors that name their cause."""

import logging
import os
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

import msgspec
from kafka import KafkaAdminClient
from kafka.errors import AuthorizationError, KafkaConnectionError, KafkaError
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.kafka import Kafka, Sasl, Tls
from monitor.config.oauth import Grant, NoToken, Tokens, ask
from monitor.config.server import OAuth
from monitor.core.clock import SECOND, wall_clock
from monitor.core.errors import Lost, MonitorError
from monitor.kafka.internals import new_network

Client = TypeVar("Client")

_DEFAULT_PORT = 9092
_LONGEST_IDLE = 180 * SECOND
"""Event Hubs drops a connection that has been idle for 240 s, and does not tell the client."""
_TIMEOUT_SHARE = 3
"""Asking holds up the client's heartbeats, so it gets only a part of the session's time-out."""


class Unreachable(MonitorError):
    """No broker answered."""


def client_options(kafka: Kafka) -> dict[str, Any]:
    """The arguments that consumers, producers and admin clients share."""
    if not kafka.addresses:
        raise MonitorError("no broker is given; use --brokers HOST:PORT or `kafka.brokers`")
    options: dict[str, Any] = {
        "bootstrap_servers": kafka.addresses,
        "client_id": kafka.group,
        "bootstrap_timeout_ms": int(kafka.timeout),
        "reconnect_backoff_max_ms": SECOND,
        "connections_max_idle_ms": _LONGEST_IDLE,
        "security_protocol": ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT"),
    }
    if kafka.tls:
        options["ssl_context"] = _tls_context(kafka.tls if isinstance(kafka.tls, Tls) else Tls())
    if kafka.sasl and kafka.sasl.password is None:
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = token_provider(kafka.sasl, kafka.timeout)
    elif kafka.sasl and kafka.sasl.password:
        options["sasl_mechanism"] = kafka.sasl.mechanism
        options["sasl_plain_username"] = kafka.sasl.username
        options["sasl_plain_password"] = kafka.sasl.password.reveal()
    return options


def connect(client: Callable[..., Client], kafka: Kafka, *topics: str, **options: Any) -> Client:
    """Make a client that knows `topics` from the start, or raise a one-line error."""
    networks: list[Any] = []

    def network(**settings: Any) -> Any:
        networks.append(new_network(topics, **settings))
        return networks[-1]

    options = client_options(kafka) | {"kafka_client": network} | options
    if client is not KafkaAdminClient:
        options = {"metrics_enabled": False} | options
    _knock(kafka)
    if tokens := options.get("sasl_oauth_token_provider"):
        try:
            tokens.token()
        except KafkaConnectionError as error:
            raise Unreachable(error.args[0]) from None
    # The client reports every failure to connect as a time-out, and only logs the cause.
    heard, logger = BufferingHandler(sys.maxsize), logging.getLogger("kafka.net")
    logger.addHandler(heard)
    try:
        return client(**options)
    except KafkaError as error:
        logged = [each for record in heard.buffer for each in record.args or ()]
        message = _explain(kafka, [each for each in (*logged, error) if isinstance(each, BaseException)])
        for abandoned in networks:  # or each failure would leave a thread behind
            abandoned.close()
        raise Unreachable(message) from None
    finally:
        logger.removeHandler(heard)


@contextmanager
def kafka_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except AuthorizationError as error:
        raise MonitorError(f"Kafka does not let this user {doing}: {error}") from None
    except KafkaError as error:
        raise Lost(f"could not {doing}: {error}") from None


@contextmanager
def administering(kafka: Kafka, doing: str) -> Iterator[KafkaAdminClient]:
    with closing(connect(KafkaAdminClient, kafka)) as admin, kafka_errors(doing):
        yield admin


def _knock(kafka: Kafka) -> None:
    """Fail at once if nothing listens; a client would keep trying until its time-out."""
    faults = []
    for address in kafka.addresses:
        host, _, port = address.rpartition(":") if ":" in address.rpartition("]")[2] else (address, "", "")
        try:
            place = host.strip("[]"), int(port or _DEFAULT_PORT)
            socket.create_connection(place, kafka.timeout / SECOND).close()
        except (OSError, UnicodeError) as error:
            faults.append(f"{address} ({getattr(error, 'strerror', None) or error})")
        else:
            return
    raise Unreachable(f"cannot reach Kafka at {', '.join(faults)}")


def _explain(kafka: Kafka, causes: list[BaseException]) -> str:
    where, texts = ",".join(kafka.addresses), [" ".join(str(cause).split()) for cause in causes]
    for text in texts:
        if "Sasl" in text:
            return f"Kafka at {where} refused the login; check `kafka.sasl` ({text})"
        if "CERTIFICATE" in text:
            return f"TLS with Kafka at {where} failed; check `kafka.tls` ({text})"
    if kafka.sasl and "disconnected" in texts[0]:  # a refusal can be lost as the broker hangs up
        return f"{where} hung up during the login; check `kafka.sasl`, `kafka.tls` and the port"
    return f"{where} does not answer as Kafka; check the port, `kafka.tls` and `kafka.sasl` ({texts[0]})"


def _tls_context(tls: Tls) -> ssl.SSLContext:
    reading = tls.ca
    try:
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.certificate:
            reading = tls.certificate
            password = tls.key_password.reveal() if tls.key_password else ""
            context.load_cert_chain(tls.certificate, tls.key, password)
    except OSError as error:
        key = f" with the key {tls.key}" if tls.key and reading is tls.certificate else ""
        raise MonitorError(f"cannot use the certificate {reading}{key}: {error.strerror}") from None
    return context


class TokenProvider(AbstractTokenProvider):
    """For SASL/OAUTHBEARER: from an OAuth 2.0 token endpoint, or signed with AWS credentials."""

    def __init__(self, fetch: Callable[[], Grant], extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = Tokens(fetch), extensions

    def token(self) -> str:
        try:
            return self._tokens.current()
        except NoToken as error:
            raise KafkaConnectionError(error.args[0]) from None  # so that the client tries again

    def extensions(self) -> dict[str, str]:
        return self._extensions


def token_provider(sasl: Sasl, timeout: int) -> TokenProvider:
    """All clients of one login share a token."""
    extensions = tuple((sasl.extensions or {}).items())
    return _shared(msgspec.structs.replace(sasl, extensions=None), extensions, timeout)


@cache
def _shared(sasl: Sasl, extensions: tuple[tuple[str, str], ...], timeout: int) -> TokenProvider:
    if sasl.region:
        return TokenProvider(partial(_sign, sasl.region), {})
    try:
        trust = ssl.create_default_context(cafile=sasl.ca)
    except OSError as error:
        raise MonitorError(f"cannot use the certificate {sasl.ca}: {error.strerror}") from None
    login = OAuth(**{key: getattr(sasl, key) for key in OAuth.__struct_fields__})
    fetch = partial(ask, login, trust, timeout / SECOND / _TIMEOUT_SHARE, "kafka.sasl")
    return TokenProvider(fetch, dict(extensions))


def _sign(region: str) -> Grant:
    """With the credentials that the AWS SDK finds in its usual places."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise MonitorError("AWS_MSK_IAM needs an extra: pip install 'anomaly-monitor[aws]'") from None
    # The SDK would name each session by the time, and Kafka refuses a new token under another name.
    os.environ.setdefault("AWS_ROLE_SESSION_NAME", "anomaly-monitor")
    try:
        token, expires_at = MSKAuthTokenProvider.generate_auth_token(region)
    except AttributeError:  # the signer does not expect the SDK to find none
        raise NoToken("AWS_MSK_IAM finds no AWS credentials") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        raise NoToken(f"AWS_MSK_IAM cannot get AWS credentials: {error}") from None
    return Grant(token, (expires_at - wall_clock()) / SECOND)
