"""Reading Avro and Protobuf messages by their schemas, from a registry that speaks Confluent's REST API."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from time import monotonic
from typing import Any, NamedTuple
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


class Schema(NamedTuple):
    name: str
    """What other schemas refer to it by."""
    text: str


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
        self._outage: tuple[float, str] = (0.0, "")
        self._parsers: dict[bytes, Callable[[bytes], Any]] = {}
        self._refusals: dict[bytes, tuple[float, Malformed]] = {}

    def record(self, payload: bytes) -> Any:
        end = ID_ENDS.get(payload[0])
        if end is None or len(payload) < end:
            raise Malformed("malformed", "the message has no schema id, at its start or in its headers")
        if (id := payload[:end]) not in self._parsers:
            self._fetch(id)
        return self._parsers[id](payload[end:])

    def _fetch(self, id: bytes) -> None:
        now = monotonic()
        if id in self._refusals and now < self._refusals[id][0]:
            raise self._refusals[id][1].with_traceback(None)
        if now < self._outage[0]:
            raise Unavailable(self._outage[1])
        path = f"schemas/guids/{UUID(bytes=id[1:])}" if id[0] else f"schemas/ids/{int.from_bytes(id[1:])}"
        try:
            schemas = self._with_references("", path, set())
        except Unavailable as error:
            pause = max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_WAIT * (monotonic() - now))
            self._outage = (monotonic() + pause, str(error))
            raise
        except Malformed as error:
            raise self._refuse(id, now + _UNKNOWN_SECONDS, error) from None
        try:
            self._parsers[id] = self._compile(schemas, self._wanted)
        except ValueError as error:
            fault = Malformed("unknown_schema", f"the message's schema cannot be used: {error}")
            raise self._refuse(id, math.inf, fault) from None

    def _refuse(self, id: bytes, until: float, fault: Malformed) -> Malformed:
        if len(self._refusals) >= _MOST_UNKNOWN:
            self._refusals.clear()
        self._refusals[id] = until, fault
        return fault

    def _with_references(self, name: str, path: str, seen: set[str]) -> list[Schema]:
        """A schema, after all those that it refers to."""
        answer, schemas = self._ask(path), []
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
                schemas += self._with_references(reference.name, path, seen)
        return [*schemas, Schema(name, answer.schema or "")]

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
