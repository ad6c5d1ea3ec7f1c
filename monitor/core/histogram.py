"""A histogram's reading, on its way from a decoder to the shaper.

Only the shaper sees readings in time order, so only it can subtract one from the next. Until then a
reading travels as one point whose key holds all of it, so no merge or batch boundary can split it.
"""

import msgspec

MARK = "{histogram}"
"""No series' key starts so: a brace in a name is escaped, and a label is followed by `=`."""


class Reading(msgspec.Struct, array_like=True, gc=False):
    """The point's value is the number of observations."""

    key: str
    cumulative: bool
    start: int
    """When the counting began, or 0 if that is not known."""
    sum: float | None
    bounds: list[float]
    """The buckets' upper bounds, rising. The last bucket has none."""
    counts: list[int]
    quantiles: tuple[float, ...]


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Reading).decode


def pack(reading: Reading) -> str:
    return MARK + _encode(reading).decode()


def unpack(key: str) -> Reading:
    return _decode(key[len(MARK) :])


def quantile_suffix(quantile: float) -> str:
    """`_p99` for 0.99, and `_p99_9` for 0.999."""
    return f"_p{quantile * 100:g}".replace(".", "_")
