"""Avro records, each read with the schema that it was written with."""

import io
import json
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from monitor.decode.errors import Malformed

_LENIENT = "-or-plain"


def _or_plain(read: Callable[..., Any], plain: Any, *schemas: Any) -> Any:
    """Records hold times of `Long.MAX_VALUE` and empty UUIDs, which matter only if the settings use them."""
    try:
        return read(plain, *schemas)
    except (ValueError, OverflowError):
        return plain


def _lenient_type(node: dict[str, Any]) -> dict[str, Any]:
    """Under names of our own, since the library's table also serves any program that imports us."""
    name = f"{node.get('type')}-{node.get('logicalType')}"
    if name in LOGICAL_READERS and node["logicalType"] != "decimal":
        LOGICAL_READERS[name + _LENIENT] = partial(_or_plain, LOGICAL_READERS[name])
        node["logicalType"] += _LENIENT
    return node


def compile_schema(schemas: dict[str, str], wanted: Collection[str] | None) -> Callable[[bytes], Any]:
    """The last of the schemas is the message's. Raises ValueError if they are not valid."""
    named: dict[str, Any] = {}
    try:
        for text in schemas.values():
            schema = parse_schema(json.loads(text, object_hook=_lenient_type), named)
    except Exception as error:  # the library has no common class for its errors
        raise ValueError(f"{type(error).__name__}: {error}") from None

    def parse(body: bytes) -> Any:
        file = io.BytesIO(body)
        try:
            record = schemaless_reader(file, schema, None)
        except RecursionError:
            raise
        except Exception:
            raise Malformed("malformed", "the message does not fit its Avro schema") from None
        if file.tell() < len(body):
            raise Malformed("malformed", "the message is longer than its Avro schema allows")
        return record

    return parse
