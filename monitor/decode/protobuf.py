"""Protobuf records, each read with the schema that it was written with, as plain values."""

import base64
import errno
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import StringValue, UInt64Value
from google.type import money_pb2
from grpc_tools import protoc

from monitor.decode.decoder import decimal
from monitor.decode.errors import Malformed, Unavailable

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
_CONFLUENT = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": 'syntax = "proto3"; import public "confluent/type/decimal.proto";',
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3;
                       repeated Rule rules = 4; }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}
"""A schema may import these without a reference, as it may Google's."""
_OWN = "the message's schema"


def compile_schema(schemas: dict[str, str], wanted: Collection[str] | None) -> Callable[[bytes], Any]:
    """The last of the schemas is the message's. Only the `wanted` fields of a message are converted."""
    pool = descriptor_pool.DescriptorPool()
    for file in _compiled(_CONFLUENT | schemas):
        try:
            pool.Add(file)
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


def _compiled(schemas: dict[str, str]) -> list[FileDescriptorProto]:
    """The message's file, after all that it imports. A schema is source text, or compiled and in Base64."""
    with TemporaryDirectory() as folder:
        known, sources = FileDescriptorSet(), Path(folder, "sources")
        for name, text in schemas.items():
            try:
                known.file.append(FileDescriptorProto.FromString(base64.b64decode(text, validate=True)))
                known.file[-1].name = name or _OWN
            except (DecodeError, ValueError):
                _write(sources, name or _OWN, text)
        Path(folder, "known").write_bytes(known.SerializeToString())
        standard, common = Path(protoc.__file__).with_name("_proto"), Path(money_pb2.__file__).parent
        command = [sys.executable, "-m", protoc.__name__]  # it prints its errors itself
        command += [f"-I{standard}", "-Isources", f"-Igoogle/type={common}", "--descriptor_set_in=known"]
        command += ["--include_imports", "-oout", _OWN]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode < 0:
            raise Unavailable(f"the Protobuf compiler was ended by signal {-done.returncode}")
        if done.returncode:
            raise ValueError(" ".join(done.stderr.split()))
        return list(FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file)


def _write(folder: Path, name: str, text: str) -> None:
    """The name comes from the registry. One that cannot be a file within the folder is never found."""
    try:
        if (file := (folder / name).resolve()).is_relative_to(folder.resolve()):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no fault of the schema's
            raise Unavailable(f"there is no room to compile a Protobuf schema in {folder}") from None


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
