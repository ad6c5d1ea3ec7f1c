"""Small Protobuf schemas, declared in place so that nothing needs to be generated."""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto


def describe(path: str, package: str, **messages: str) -> FileDescriptorProto:
    """Each message is its fields, like `int64 time 2; repeated Label labels 3`."""
    file = FileDescriptorProto(name=path, package=package, syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for *label, kind, field, number in map(str.split, fields.split(";")):
            typed: Any = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
            typed["label"] = "LABEL_REPEATED" if label else "LABEL_OPTIONAL"
            message.field.add(name=field, number=int(number), **typed)
    return file


def message_class(**messages: str) -> Any:
    """The class of the first of the messages."""
    pool = descriptor_pool.DescriptorPool()
    pool.Add(describe("own.proto", "own", **messages))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"own.{next(iter(messages))}"))
