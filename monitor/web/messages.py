"""Reading a request, and writing its answer."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from flask import Response, abort, request

from monitor.config.types import read_value

SearchText = Annotated[str, msgspec.Meta(max_length=4000)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
Limit = Annotated[int, msgspec.Meta(ge=0, le=1000)]
PAGE = 50


def view(work: Callable[..., Any], status: int) -> Callable[..., Response]:
    """The parameters of `work` say what a request may hold. `for_` is written `for`; `id` is in the path."""
    fields = [
        (name, each.annotation, msgspec.NODEFAULT if each.default is each.empty else each.default)
        for name, each in inspect.signature(work).parameters.items()
        if name != "id"
    ]
    asked = msgspec.defstruct(
        "Asked", fields, kw_only=True, forbid_unknown_fields=True, rename=lambda name: name.removesuffix("_")
    )
    return lambda **path: json_response(work(**(_read(asked) if fields else {}), **path), status)


def _read(kind: type[msgspec.Struct]) -> dict[str, Any]:
    if request.method != "POST":
        return msgspec.structs.asdict(msgspec.convert(request.args.to_dict(), kind, strict=False))
    try:
        return msgspec.structs.asdict(msgspec.json.decode(request.get_data(), type=kind, dec_hook=_read_text))
    except (UnicodeDecodeError, RecursionError, OverflowError):
        abort(400, "the body is not the JSON that is expected")


def _read_text(kind: type, written: Any) -> Any:
    if not isinstance(written, str):
        raise TypeError("Expected `str`")
    return read_value(kind, written)


def json_response(document: Any, status: int | None = 200) -> Response:
    return Response(msgspec.json.encode(document), status, mimetype="application/json")
