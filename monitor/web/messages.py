"""Reading a request, and writing its answer."""

from typing import Annotated, Any, TypeVar

import msgspec
from flask import Response, abort, request

from monitor.config.types import Section, read_value

_Parsed = TypeVar("_Parsed")
SearchText = Annotated[str, msgspec.Meta(max_length=4000)]


class Paging(Section, frozen=True, kw_only=True):
    """The arguments that every long list takes."""

    q: SearchText = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 50


def arguments(kind: type[_Parsed]) -> _Parsed:
    return msgspec.convert(request.args.to_dict(), kind, strict=False)


def body(kind: type[_Parsed]) -> _Parsed:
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
