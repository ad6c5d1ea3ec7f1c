"""Tokens for SASL/OAUTHBEARER: from an OAuth 2.0 token endpoint, or signed with AWS credentials."""

import logging
import ssl
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated
from urllib.parse import quote_plus

import httpx
import msgspec
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.kafka import Sasl
from monitor.core.clock import NEVER, SECOND, steady_clock, wall_clock
from monitor.core.errors import MonitorError

log = logging.getLogger(__name__)

_RENEW_AFTER = 0.5
"""Of a token's life. The rest is the time that an outage of the endpoint may last unnoticed."""
_RETRY_PAUSE = 2 * SECOND
_TIMEOUT_SHARE = 3
"""Asking holds up the client's heartbeats, so it gets only a part of the session's time-out."""


class NoToken(KafkaConnectionError):
    """To the client this is a connection that failed, and is tried again."""


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0, lt=1e12)] = 300


class _Refusal(msgspec.Struct):
    error: Annotated[str, msgspec.Meta(pattern=r"\A[a-z_]{1,40}\Z")]
    """One of OAuth's codes. The description beside it is not shown, since it may quote the secret."""


class TokenProvider(AbstractTokenProvider):
    def __init__(self, fetch: Callable[[], _Grant], extensions: dict[str, str]) -> None:
        self._fetch, self._extensions = fetch, extensions
        self._lock = threading.Lock()
        self._token = self._fault = ""
        self._renew_at = self._expires_at = NEVER

    def token(self) -> str:
        with self._lock:
            if (now := steady_clock()) >= self._renew_at:
                try:
                    grant = self._fetch()
                except NoToken as error:
                    self._fault, self._renew_at = error.args[0], steady_clock() + _RETRY_PAUSE
                    if self._token:
                        log.warning("%s", self._fault)
                else:
                    self._token, life = grant.access_token, int(grant.expires_in * SECOND)
                    self._renew_at, self._expires_at = now + int(life * _RENEW_AFTER), now + life
            if now >= self._expires_at:
                raise NoToken(self._fault)
            return self._token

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
    return TokenProvider(partial(_ask, sasl, trust, timeout / SECOND / _TIMEOUT_SHARE), dict(extensions))


def _ask(sasl: Sasl, trust: ssl.SSLContext, seconds: float) -> _Grant:
    """The client credentials grant of RFC 6749."""
    assert sasl.token_url and sasl.client_secret and sasl.client_id is not None
    url = httpx.URL(sasl.token_url.reveal())
    endpoint = f"the token endpoint at {url.netloc.decode()}"
    form = {"grant_type": "client_credentials", "scope": sasl.scope, "audience": sasl.audience}
    login = quote_plus(sasl.client_id), quote_plus(sasl.client_secret.reveal())
    try:
        response = httpx.post(
            url, data={k: v for k, v in form.items() if v}, auth=login, verify=trust, timeout=seconds
        )
    except httpx.RequestError as error:
        raise NoToken(f"cannot reach {endpoint}: {error or type(error).__name__}") from None
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=_Grant, strict=False)
        cause = msgspec.json.decode(response.content, type=_Refusal).error
    except (ValueError, RecursionError):
        cause = "no token"
    raise NoToken(f"{endpoint} answered {response.status_code} with {cause}; check `kafka.sasl`")


def _sign(region: str) -> _Grant:
    """With the credentials that the AWS SDK finds in its usual places."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise MonitorError("AWS_MSK_IAM needs an extra: pip install 'anomaly-monitor[aws]'") from None
    try:
        token, expires_at = MSKAuthTokenProvider.generate_auth_token(region)
    except AttributeError:  # the signer does not expect the SDK to find none
        raise NoToken("AWS_MSK_IAM finds no AWS credentials") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        raise NoToken(f"AWS_MSK_IAM cannot get AWS credentials: {error}") from None
    return _Grant(token, (expires_at - wall_clock()) / SECOND)
