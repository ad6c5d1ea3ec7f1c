"""Reading Avro and Protobuf messages by their schemas, from a registry that speaks Confluent's REST API."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from time import monotonic
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx
import msgspec

from monitor.config.formats import Format
from monitor.config.oauth import http_client
from monitor.config.server import Server
from monitor.core.errors import MonitorError
from monitor.decode.errors import Malformed, Unavailable

ID_ENDS = {0: 5, 1: 17}
"""By the first byte, which is followed by a number or by a GUID."""
_LEAST_PAUSE_SECONDS = 1.0
_PAUSE_PER_WAIT = 3
"""The caller has other work, so a registry that hangs may take only a quarter of its time."""
_UNKNOWN_SECONDS = 10.0
_MOST_UNKNOWN = 10_000
_MOST_REFERENCES = 1000
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's own codes for a missing subject, version and schema. Any other 404 is a wrong address."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str | None = None
    schema_type: str | None = None
    references: list[_Reference] | None = None
    error_code: int = msgspec.field(default=0, name="error_code")


class Registry:
    """Raises Unavailable if asking again later may help, and otherwise Malformed."""

    def __init__(self, format: Format, wanted: Collection[str] | None) -> None:
        try:
            self._compile = import_module(f"monitor.decode.{format.type}").compile_schema
        except ModuleNotFoundError:
            command = f"pip install 'anomaly-monitor[{format.type}]'"
            raise MonitorError(f"the {format.type} format needs an extra: {command}") from None
        assert isinstance(format.registry, Server)
        self._http = http_client(format.registry, "the schema registry")
        self._name = f"the schema registry at {self._http.base_url.netloc.decode()}"
        self._type, self._subject, self._wanted = format.type.upper(), format.subject, wanted
        self._parsers: dict[bytes, Callable[[bytes], Any]] = {}
        self._failures: dict[bytes, tuple[float, Exception]] = {}
        """Until when each is raised again without asking. That of the empty id holds for all."""

    def record(self, payload: bytes) -> Any:
        end = ID_ENDS.get(payload[0])
        if end is None or len(payload) < end:
            raise Malformed("malformed", "the message has no schema id, at its start or in its headers")
        if (id := payload[:end]) not in self._parsers:
            self._fetch(id)
        return self._parsers[id](payload[end:])

    def _fetch(self, id: bytes) -> None:
        now = monotonic()
        for until, failure in filter(None, map(self._failures.get, (id, b""))):
            if now < until:
                raise failure.with_traceback(None)
        path = f"schemas/guids/{UUID(bytes=id[1:])}" if id[0] else f"schemas/ids/{int.from_bytes(id[1:])}"
        if len(self._failures) >= _MOST_UNKNOWN:
            self._failures.clear()
        try:
            self._parsers[id] = self._compile(self._with_references("", path, set()), self._wanted)
        except Unavailable as error:
            pause = max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_WAIT * (monotonic() - now))
            self._failures[b""] = monotonic() + pause, error
            raise
        except Malformed as error:
            self._failures[id] = now + _UNKNOWN_SECONDS, error
            raise
        except ValueError as error:
            fault = Malformed("unknown_schema", f"the message's schema cannot be used: {error}")
            self._failures[id] = math.inf, fault
            raise fault from None

    def _with_references(self, name: str, path: str, seen: set[str]) -> dict[str, str]:
        """A schema's text, after all those that it refers to, by the names that references give them."""
        answer, schemas = self._ask(path), dict[str, str]()
        if (found := answer.schema_type or "AVRO") != self._type:
            format = "json-schema" if found == "JSON" else found.lower()
            detail = f"the message's schema is {found}: set the format's type to {format}"
            raise Malformed("wrong_format", detail)
        for reference in answer.references or ():
            if len(seen) > _MOST_REFERENCES:
                raise Malformed("unknown_schema", f"the schema refers to over {_MOST_REFERENCES} others")
            if reference.name not in seen:
                seen.add(reference.name)
                path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                schemas |= self._with_references(reference.name, path, seen)
        return schemas | {name: answer.schema or ""}

    def _ask(self, path: str) -> _Answer:
        """Ids repeat across contexts, and the subject tells which is meant. It may be named otherwise."""
        if self._subject and path.startswith("schemas/ids"):
            with suppress(Malformed):
                return self._get(path, {"subject": self._subject})
        return self._get(path, {"deleted": "true"} if path.startswith("subjects") else {})

    def _get(self, path: str, parameters: dict[str, str]) -> _Answer:
        try:
            response = self._http.get(path, params=parameters)
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"{self._name} cannot be reached: {cause}") from None
        try:
            answer = msgspec.json.decode(response.content, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer()
        if answer.error_code in _NOT_FOUND:
            raise Malformed("unknown_schema", f"{self._name} does not have {path}")
        if response.status_code in (401, 403):
            raise Unavailable(f"{self._name} refuses the credentials (HTTP {response.status_code})")
        if not response.is_success or answer.schema is None:
            raise Unavailable(f"{self._name} answers HTTP {response.status_code}, with no schema")
        return answer
