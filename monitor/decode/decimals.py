"""Decimals as Kafka Connect and Debezium write them: an integer's bytes, and a scale."""

import base64
from typing import Any

_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def is_decimal(node: Any) -> bool:
    """Debezium's VariableScaleDecimal."""
    return type(node) is dict and node.keys() == {"scale", "value"} and type(node["value"]) in (str, bytes)


def decimal(value: str | bytes, scale: Any) -> float:
    """JSON has the bytes in Base64."""
    digits = base64.b64decode(value, validate=True) if isinstance(value, str) else value
    return float(f"{int.from_bytes(digits, signed=True)}e{-int(scale)}")


def with_decimals(message: Any) -> Any:
    """A message that carries its schema, with numbers in place of its decimals. Any other as it is."""
    if type(message) is dict and message.keys() == {"schema", "payload"}:
        message["payload"] = _plain(message["payload"], message.pop("schema"))
    return message


def _plain(node: Any, schema: Any) -> Any:
    match node, schema:
        case str(), {"name": name, "parameters": {"scale": str() | int() as scale}} if name == _DECIMAL:
            return decimal(node, scale)
        case dict(), {"fields": list(fields)}:
            for field in fields:
                if type(field) is dict and type(name := field.get("field")) is str and name in node:
                    node[name] = _plain(node[name], field)
    return node
