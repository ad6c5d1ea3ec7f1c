"""Tokens for SASL/OAUTHBEARER: from an OAuth 2.0 token endpoint, or signed with AWS credentials."""

import os
import ssl
from collections.abc import Callable
from functools import cache, partial

import msgspec
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.kafka import Sasl
from monitor.config.oauth import Grant, NoToken, Tokens, ask
from monitor.config.server import OAuth
from monitor.core.clock import SECOND, wall_clock
from monitor.core.errors import MonitorError

_TIMEOUT_SHARE = 3
"""Asking holds up the client's heartbeats, so it gets only a part of the session's time-out."""


class TokenProvider(AbstractTokenProvider):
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
