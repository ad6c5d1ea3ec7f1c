"""Reading a request, and writing its answer."""

from typing import Any, TypeVar

import msgspec
from flask import Response, abort, request

from monitor.config.types import read_value

_Parsed = TypeVar("_Parsed")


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
