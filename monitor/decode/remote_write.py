"""Prometheus's remote write, in versions 1 and 2: each message is the body of one request."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import cramjam
from google.protobuf import descriptor_pb2, message_factory

from monitor.core.buckets import classic_buckets
from monitor.core.series import split_key
from monitor.decode.decoder import Decoder
from monitor.decode.errors import Malformed

_COUNTER = 1
_CUSTOM_BOUNDS = -53
_SCHEMAS = range(-4, 9)
_LARGEST_POWER = 1000


def _classes(**messages: str) -> dict[str, Any]:
    """Each message is its fields, like `int64 time 2; repeated Label labels 3`, so nothing is generated."""
    file = descriptor_pb2.FileDescriptorProto(name="remote_write.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for *label, kind, field, number in map(str.split, fields.split(";")):
            typed: Any = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
            typed["label"] = "LABEL_REPEATED" if label else "LABEL_OPTIONAL"
            message.field.add(name=field, number=int(number), **typed)
    return message_factory.GetMessages([file])


_MESSAGES = _classes(
    WriteRequest="repeated Series series 1; repeated bytes metadata 3; "
    "repeated string symbols 4; repeated Series2 series2 5",
    Series="repeated bytes labels 1; repeated Sample samples 2; repeated Histogram histograms 4",
    Series2="repeated uint32 labels 1; repeated Sample samples 2; repeated Histogram histograms 3; "
    "Metadata metadata 5",
    Sample="double value 1; int64 time 2",
    Histogram="uint64 count 1; double float_count 2; double sum 3; sint32 schema 4; repeated Span spans 11; "
    "repeated sint64 deltas 12; repeated double counts 13; int64 time 15; repeated double bounds 16",
    Span="sint32 offset 1; uint32 length 2",
    Metadata="int32 type 1",
    Label="string name 1; string value 2",
)
"""The two versions use different field numbers. Labels stay bytes, so that each set is parsed once."""


class RemoteWriteDecoder(Decoder):
    def prepare(self) -> None:
        self._part_keys = self.memo(self._part_key)

    def read(self, payload: bytes, default_time: int) -> None:
        request = _MESSAGES["WriteRequest"].FromString(self._unpacked(payload))
        if not (request.series or request.series2 or request.metadata):
            raise Malformed("malformed", "the message is not a remote-write request, or an empty one")
        self.each(request.series, self._series, None)
        self.each(request.series2, self._series, request.symbols[:])

    def _unpacked(self, payload: bytes) -> bytes:
        """A relay that heeds the request's Content-Encoding has unpacked it already."""
        try:
            if (size := cramjam.snappy.decompress_raw_len(payload)) > self.limits.message_bytes:
                detail = f"it unpacks to {size} bytes; limits.message_bytes is {self.limits.message_bytes}"
                raise Malformed("too_large", detail)
            return bytes(cramjam.snappy.decompress_raw(payload))
        except cramjam.DecompressionError:
            return payload

    def _series(self, series: Any, symbols: list[str] | None) -> None:
        labels = tuple(series.labels[:])
        if symbols is not None:
            if len(labels) % 2 or max(labels, default=0) >= len(symbols):
                raise Malformed("malformed", "a series' labels are not among the request's symbols")
            labels = tuple(symbols[position] for position in labels)
            self.spend(sum(map(len, labels)))
        if samples := series.samples[:]:
            key = self._keys[labels]
            for sample in samples:
                if not math.isnan(value := sample.value):  # NaN marks a series that has gone stale
                    self.cells += (key, sample.time, value)
            if symbols is not None and series.metadata.type == _COUNTER:
                self.counters.add(key)
        for histogram in series.histograms[:]:
            if not math.isnan(histogram.sum):
                self._histogram(histogram, self._keys[labels])

    def _histogram(self, histogram: Any, key: str) -> None:
        """A native histogram, as a classic one."""
        count, known = histogram.float_count or float(histogram.count), self._part_keys
        parts = {known[key, "_count", ""]: count, known[key, "_sum", ""]: histogram.sum}
        for le, below in classic_buckets(split_key(key)[0], count, _buckets(histogram)).items():
            parts[known[key, "_bucket", le]] = below
        self.spend(sum(map(len, parts)))
        for part, value in parts.items():
            self.cells += (part, histogram.time, value)
        self.counters.update(parts)

    def _part_key(self, identity: tuple[str, str, str]) -> str:
        key, suffix, le = identity
        name, labels = split_key(key)
        return self.key(name + suffix, labels | {"le": le} if le else labels)

    def key_of(self, written: tuple[Any, ...]) -> str:
        if written and type(written[0]) is bytes:
            pairs = map(_MESSAGES["Label"].FromString, written)
            written = tuple(text for pair in pairs for text in (pair.name, pair.value))
        labels = dict(zip(written[::2], written[1::2], strict=True))
        return self.key(labels.pop("__name__", ""), labels)


def _buckets(histogram: Any) -> Iterator[tuple[float, float]]:
    """The upper bound and the count of each bucket above 0."""
    if histogram.schema != _CUSTOM_BOUNDS and histogram.schema not in _SCHEMAS:
        raise Malformed("malformed", f"a histogram has the schema {histogram.schema}")
    counts, bounds, index = iter(histogram.counts[:] or accumulate(histogram.deltas)), histogram.bounds[:], 0
    for span in histogram.spans:
        index += span.offset
        for _, count in zip(range(span.length), counts, strict=False):
            if histogram.schema == _CUSTOM_BOUNDS:
                yield bounds[index] if 0 <= index < len(bounds) else math.inf, count
            else:
                yield 2.0 ** min(index * 2.0**-histogram.schema, _LARGEST_POWER), count
            index += 1
