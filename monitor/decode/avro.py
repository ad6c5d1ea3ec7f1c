"""Avro records, each read with the schema that it was written with."""

import io
from collections.abc import Callable, Collection
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader

from monitor.decode.errors import Malformed
from monitor.decode.registry import Schema


def compile_schema(schemas: list[Schema], wanted: Collection[str] | None) -> Callable[[bytes], Any]:
    """The last of the schemas is the message's. Raises ValueError if they are not valid."""
    named: dict[str, Any] = {}
    try:
        for each in schemas:
            schema = parse_schema(msgspec.json.decode(each.text), named)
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
