"""Reading a request, and writing its answer."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import msgspec
from flask import Response, abort, request

from monitor.config.types import Section, read_value

SearchText = Annotated[str, msgspec.Meta(max_length=4000)]


class Paging(Section, frozen=True, kw_only=True):
    """The arguments that every long list takes."""

    q: SearchText = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 50


class Route(NamedTuple):
    """A request of the JSON API. `work` is given the fields that are `asked`, and the parts of the path."""

    method: str
    path: str
    work: Callable[..., Any]
    asked: type[Section] | None = None
    status: int = 200

    def answer(self, **parts: str) -> Response:
        fields = msgspec.structs.asdict(self._read(self.asked)) if self.asked else {}
        return json_response(self.work(**fields, **parts), self.status)

    def _read(self, kind: type[Section]) -> Section:
        if self.method == "GET":
            return msgspec.convert(request.args.to_dict(), kind, strict=False)
        try:
            return msgspec.json.decode(request.get_data(), type=kind, dec_hook=_read_text)
        except (UnicodeDecodeError, RecursionError, OverflowError):
            abort(400, "the body is not the JSON that is expected")


def _read_text(kind: type, written: Any) -> Any:
    if not isinstance(written, str):
        raise TypeError("Expected `str`")
    return read_value(kind, written)


def json_response(document: Any, status: int | None = 200) -> Response:
    return Response(msgspec.json.encode(document), status, mimetype="application/json")
