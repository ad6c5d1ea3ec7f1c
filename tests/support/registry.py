"""As much of Confluent's schema registry as its serializers and the monitor use, and those serializers."""

import json
import tempfile
import uuid
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.type import money_pb2
from grpc_tools import protoc

from tests.support.webhook import Reply, Webhook

ORDER_FIELDS = {"at": "long", "country": "string", "amount": "double"}
ORDER_AVRO = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": name, "type": kind} for name, kind in ORDER_FIELDS.items()],
}
ORDER_PROTO = 'syntax = "proto3"; message Order { int64 at = 1; string country = 2; double amount = 3; }'


class Registry(Webhook):
    """Once `authorization` is set, requests need that header."""

    def __init__(self):
        super().__init__(self._answer)
        self.url = self.url.removesuffix("/hook")
        self.schemas = []
        self.authorization = None

    def writer(self, kind, schema, references=(), in_header=False):
        """A function from a record to a message's value and headers, through Confluent's own serializer."""
        client = SchemaRegistryClient({"url": self.url})
        options = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
        if kind == "protobuf":
            serialize = ProtobufSerializer(schema, client, options)
        elif kind == "avro":
            serialize = AvroSerializer(client, Schema(json.dumps(schema), "AVRO", references), conf=options)
        else:
            serialize = JSONSerializer(json.dumps({"title": "Order"} | schema), client, conf=options)

        def write(record):
            headers = []
            record = schema(**record) if kind == "protobuf" else record
            return serialize(record, SerializationContext("orders", MessageField.VALUE, headers)), headers

        return write

    def order_writer(self, kind, in_header=False):
        if kind == "protobuf":
            return self.writer(kind, proto_classes({"order.proto": ORDER_PROTO})["Order"], (), in_header)
        return self.writer(kind, ORDER_AVRO if kind == "avro" else {"type": "object"}, (), in_header)

    def register(self, subject, schema):
        """`schema` is the body of the API's request."""
        own = [each for each in self.schemas if each["subject"] == subject]
        if known := next((each for each in own if each["schema"] == schema["schema"]), None):
            return known
        number = len(self.schemas) + 1
        added = {
            "subject": subject,
            "version": len(own) + 1,
            "id": number,
            "guid": str(uuid.UUID(int=number)),
        }
        if schema.get("schemaType") == "AVRO":  # the real one leaves its default out
            del schema["schemaType"]
        self.schemas.append(schema | added)
        return self.schemas[-1]

    def _answer(self, request):
        if self.authorization not in (None, request.headers["Authorization"]):
            return _reply(401, {"error_code": 401, "message": "Unauthorized"})
        match [unquote(part) for part in urlsplit(request.path).path.split("/")[1:]]:
            case ["subjects", subject, *_] if request.method == "POST":
                return _reply(200, self.register(subject, request.json()))
            case ["subjects", subject, "versions", version]:
                return self._find(40402, subject=subject, version=int(version))
            case ["schemas", "ids", number]:
                return self._find(40403, id=int(number), **dict(parse_qsl(urlsplit(request.path).query)))
            case ["schemas", "guids", guid]:
                return self._find(40403, guid=guid)
        return _reply(404, {"error_code": 404, "message": "HTTP 404 Not Found"})

    def _find(self, code, **wanted):
        found = next((each for each in self.schemas if wanted.items() <= each.items()), None)
        return _reply(200, found) if found else _reply(404, {"error_code": code, "message": "Not found"})


def _reply(status, body):
    return Reply(status, body=json.dumps(body).encode())


def proto_classes(files):
    """The message classes of some .proto files, by their full names."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        places = [folder, Path(protoc.__file__).with_name("_proto"), Path(money_pb2.__file__).parents[2]]
        flags = [*(f"-I{place}" for place in places), "--include_imports", f"-o{folder}/out"]
        assert protoc.main(["protoc", *flags, *files]) == 0
        return message_factory.GetMessages(
            FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file
        )
