"""The notifier's place in the event log, for moving its state to a log with other offsets."""

from msgspec import msgpack

from monitor.core.ledger import START

_HEAD, _CURSOR = "notify/head", "notify/cursor"


def cursor_in(blobs: dict[str, bytes]) -> int:
    """Format 1 kept it in the head."""
    if _CURSOR in blobs:
        return msgpack.decode(blobs[_CURSOR], type=int)
    return msgpack.decode(blobs[_HEAD]).get("cursor", START) if _HEAD in blobs else START


def with_cursor(blobs: dict[str, bytes], cursor: int) -> dict[str, bytes]:
    if _CURSOR in blobs:
        return blobs | {_CURSOR: msgpack.encode(cursor)}
    if _HEAD in blobs:
        return blobs | {_HEAD: msgpack.encode(msgpack.decode(blobs[_HEAD]) | {"cursor": cursor})}
    return blobs
