"""A message's values as numbers and as labels, with the decimals of Kafka Connect and Debezium."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from monitor.decode.errors import Malformed, excerpt

Texts = tuple[tuple[str, str], ...]
"""Fields that become labels, and their values."""

_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def number(written: Any) -> float:
    """A value: a number, a number in quotes, a boolean, or null for a missing reading."""
    try:
        return float("nan" if written is None else written)
    except (ValueError, TypeError, OverflowError):
        with suppress(ValueError, TypeError, OverflowError):
            if is_decimal(written):
                return decimal(written["value"], written["scale"])
        is_base64 = type(written) is str and written.endswith("=")
        advice = "; if it is Debezium's, set decimal.handling.mode to double" * is_base64
        raise Malformed("malformed", f"the value {excerpt(written)} is not a number{advice}") from None


def label_text(written: Any) -> str:
    if isinstance(written, str):
        return written
    if isinstance(written, bool):
        return "true" if written else "false"
    if isinstance(written, dict | list):
        raise Malformed("malformed", f"the label value {excerpt(written)} is not text or a number")
    if isinstance(written, bytes):
        return written.hex()
    return "" if written is None else str(written)


def text_size(labels: Sequence[tuple[str, str]]) -> int:
    """About how long labels are in a key."""
    return sum(len(label) + len(value) + len('="",') for label, value in labels) if labels else 0


def is_decimal(node: Any) -> bool:
    """Debezium's VariableScaleDecimal."""
    return type(node) is dict and node.keys() == {"scale", "value"} and type(node["value"]) in (str, bytes)


def decimal(value: str | bytes, scale: Any) -> float:
    """From an integer's bytes, which JSON has in Base64."""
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
