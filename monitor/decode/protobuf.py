"""Protobuf records, each read with the schema that it was written with, as plain values."""

import base64
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import StringValue, UInt64Value
from grpc_tools import protoc

from monitor.decode.decimals import decimal
from monitor.decode.descriptors import describe
from monitor.decode.errors import Malformed, Unavailable
from monitor.decode.registry import Schema

_SIMPLE: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda time: time.ToDatetime(),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.protobuf.Value": json_format.MessageToDict,
    "google.protobuf.ListValue": json_format.MessageToDict,
    "google.type.Decimal": lambda given: given.value,
    "google.type.Money": lambda money: {
        "amount": money.units + money.nanos / 1e9,
        "currency_code": money.currency_code,
        "units": money.units,
    },
    "confluent.type.Decimal": lambda given: decimal(given.value, given.scale),
}
"""Messages that stand for one value."""


def _built_in() -> dict[str, FileDescriptorProto]:
    """The files that a schema may import without a reference."""
    files = [
        FileDescriptorProto.FromString(import_module(module.name).DESCRIPTOR.serialized_pb)
        for package in ("google.protobuf", "google.type")
        for module in iter_modules(import_module(package).__path__, f"{package}.")
        if module.name.endswith("_pb2")
    ]
    fields = "bytes value 1; uint32 precision 2; int32 scale 3"
    new = describe("confluent/type/decimal.proto", "confluent.type", Decimal=fields)
    old = FileDescriptorProto(name="confluent/types/decimal.proto", dependency=[new.name])
    old.public_dependency.append(0)
    meta = describe(
        "confluent/meta.proto",
        "confluent",
        Meta="string doc 1; repeated Pair params 2; repeated string tags 3; repeated Rule rules 4",
        Pair="string key 1; string value 2",
        Rule="string name 1; string doc 2; string expr 3; string sql 4",
    )
    meta.dependency.append("google/protobuf/descriptor.proto")
    option = {"number": 1088, "label": "LABEL_OPTIONAL", "type_name": "Meta"}
    for name in ("file", "message", "field", "enum", "enum_value"):
        kind = name.title().replace("_", "")
        meta.extension.add(name=f"{name}_meta", extendee=f".google.protobuf.{kind}Options", **option)
    return {file.name: file for file in (*files, new, old, meta)}


_BUILT_IN = _built_in()


def compile_schema(schemas: list[Schema], wanted: Collection[str] | None) -> Callable[[bytes], Any]:
    """The last of the schemas is the message's. Only the `wanted` fields of a message are converted."""
    files, pool = dict(_BUILT_IN), descriptor_pool.DescriptorPool()
    for schema in schemas:
        if not (schema.name in _BUILT_IN and schema.name.startswith("google/protobuf/")):
            file = _descriptor(schema.text, files)
            file.name = schema.name or "the message's schema"
            files[file.name] = file
    added: set[str] = set()

    def add(name: str) -> None:
        if name not in added:
            added.add(name)
            for dependency in files[name].dependency:
                add(dependency)
            pool.Add(files[name])

    try:
        add(file.name)
    except KeyError as error:
        raise ValueError(f"it imports {error}, but has no reference to it") from None
    except TypeError as error:
        raise ValueError(str(error)) from None
    kinds = dict(_beginnings(file.message_type, file.package, []))
    lengths = sorted(set(map(len, kinds)), reverse=True)

    @cache
    def parser(name: str) -> tuple[Any, Callable[[Any], Any]]:
        kind = pool.FindMessageTypeByName(name)
        return message_factory.GetMessageClass(kind), _record(kind, wanted, {})

    def parse(body: bytes) -> Any:
        """The body begins by saying which of the file's messages it is."""
        for length in lengths:
            if name := kinds.get(body[:length]):
                message, convert = parser(name)
                with suppress(DecodeError):
                    return convert(message.FromString(body[length:]))
        raise Malformed("malformed", "the message does not fit its Protobuf schema")

    return parse


def _beginnings(messages: Any, scope: str, path: list[int]) -> Iterator[tuple[bytes, str]]:
    """Confluent's serializers write a message's position in its file, and Apicurio's its name."""
    for position, message in enumerate(messages):
        name, place = f"{scope}.{message.name}".lstrip("."), [*path, position]
        yield from _beginnings(message.nested_type, name, place)
        yield b"".join(_varint(2 * number) for number in (len(place), *place)), name
        if place == [0]:
            yield b"\0", name
        reference = StringValue(value=message.name).SerializeToString()
        yield _varint(len(reference)) + reference, name


def _varint(number: int) -> bytes:
    return UInt64Value(value=number).SerializeToString()[1:] or b"\0"


def _descriptor(text: str, known: dict[str, FileDescriptorProto]) -> FileDescriptorProto:
    """A registry gives a schema as source text, or as the compiled form in Base64."""
    with suppress(DecodeError, ValueError):
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    with TemporaryDirectory() as folder:
        Path(folder, "known").write_bytes(FileDescriptorSet(file=known.values()).SerializeToString())
        Path(folder, "registered.proto").write_text(text, encoding="utf-8")
        arguments = "-I. --descriptor_set_in=known -oout registered.proto"
        command = [sys.executable, "-m", protoc.__name__, *arguments.split()]  # it prints its errors itself
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode < 0:
            raise Unavailable(f"the Protobuf compiler was ended by signal {-done.returncode}")
        if done.returncode:
            raise ValueError(" ".join(done.stderr.split()))
        return FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]


def _record(kind: Any, wanted: Collection[str] | None, made: dict[str, Any]) -> Callable[[Any], Any]:
    """Makes a dictionary of a message. A plain field that was not sent has its default, such as 0."""
    fields: list[tuple[str, bool, Any]] = []

    def convert(message: Any) -> dict[str, Any]:
        record = {}
        for name, optional, plain in fields:
            if not optional or message.HasField(name):
                record[name] = plain(getattr(message, name)) if plain else getattr(message, name)
        return record

    if wanted is None:
        made[kind.full_name] = convert  # a message may hold others of its own kind
    for field in kind.fields:
        if wanted is None or field.name in wanted:
            optional = field.has_presence and not field.has_default_value
            fields.append((field.name, optional, _field(field, made)))
    return convert


def _field(field: Any, made: dict[str, Any]) -> Callable[[Any], Any] | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        plain = _value(field.message_type.fields_by_name["value"], made) or (lambda value: value)
        return lambda pairs: {str(key): plain(value) for key, value in pairs.items()}
    each = _value(field, made)
    if field.is_repeated:
        return (lambda values: list(map(each, values))) if each else list
    return each


def _value(field: Any, made: dict[str, Any]) -> Callable[[Any], Any] | None:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if (kind := field.message_type) is None:
        return None
    if kind.file.name == "google/protobuf/wrappers.proto":
        return lambda wrapper: wrapper.value
    return _SIMPLE.get(kind.full_name) or made.get(kind.full_name) or _record(kind, None, made)
