"""Asking a running daemon for a change, through its API."""

from pathlib import Path
from typing import Any

import httpx

from monitor.config.load import load_settings
from monitor.config.serving import format_address
from monitor.core.errors import MonitorError

_TIMEOUT_SECONDS = 60.0
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Remote:
    """The daemon at `url`, or else the one that the same configuration would start on this machine."""

    def __init__(self, config: Path | None, listen: str | None, url: str | None, token: str | None) -> None:
        http = load_settings(config, {"http.listen": listen, "http.url": url, "http.token": token}).http
        host, port = http.address
        self._base = (
            url.rstrip("/") if url else f"http://{format_address(_LOOPBACK_FOR.get(host, host), port)}"
        )
        self._by_proxy = bool(url)
        self._token = http.token

    def ask(self, method: str, path: str, body: dict[str, str] | None = None) -> dict[str, Any]:
        headers = {b"authorization": f"Bearer {self._token.reveal().strip()}".encode()} if self._token else {}
        try:
            reply = httpx.request(
                method,
                f"{self._base}/api/v1/{path}",
                json=body,
                headers=headers,
                timeout=_TIMEOUT_SECONDS,
                trust_env=self._by_proxy,
            )
        except httpx.LocalProtocolError:  # its text quotes the token
            raise MonitorError("the token holds a character that HTTP forbids") from None
        except (httpx.TransportError, httpx.InvalidURL) as error:
            advice = "is it running, and is --listen or --url right?"
            raise MonitorError(f"cannot reach the monitor at {self._shown} ({error}); {advice}") from None
        try:
            answer = reply.json()
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise MonitorError(f"{self._shown} does not answer as the monitor (status {reply.status_code})")
        if reply.status_code == httpx.codes.UNAUTHORIZED and not self._token:
            raise MonitorError("the monitor asks for its token; set MONITOR_TOKEN, or give --config")
        if not reply.is_success:
            raise MonitorError(str(answer.get("error", f"{self._shown} answered {reply.status_code}")))
        return answer

    @property
    def _shown(self) -> str:
        """Without the password that a proxy in front of the daemon may want."""
        return self._base.partition("://")[2].rpartition("@")[2]
