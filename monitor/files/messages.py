"""A file of messages, such as a dump of a topic: one a line, or framed if they are Protobuf."""

import codecs
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from monitor.config.formats import Format
from monitor.config.limits import Limits
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.decode import Decoder
from monitor.files.recording import Recording, in_order

_FLUSH_EVERY = 1 << 15
_LENGTH_BYTES = 4


def read_messages(
    content: bytes, source: str, stem: str, format: Format, limits: Limits, text_fields: frozenset[str]
) -> Recording:
    """A bad message is counted and skipped. The first of each kind is described in a note."""
    decoder = Decoder(format, limits, text_fields)
    place, messages = _split(content, format)
    refused: Counter[str] = Counter()
    faults: list[str] = []
    batches = []
    numbered = ((n, NEVER, text) for n, text in enumerate(messages, 1) if text and not text.isspace())
    while chunk := list(islice(numbered, _FLUSH_EVERY)):
        for number, _, fault in decoder.add_all(chunk):
            if fault.reason not in refused:
                faults.append(f"{place} {number}: {fault}")
            refused[fault.reason] += 1
        batches.append(decoder.flush())
    points = Batch.join(batches)
    if faults and not len(points):
        raise MonitorError(f"{source}, {faults[0]}")
    return Recording(source, stem, in_order(points, refused), refused, faults)


def _split(content: bytes, format: Format) -> tuple[str, Iterable[bytes]]:
    """The messages, and the word for a message's place in the file."""
    if format.binary:
        return "message", _frames(content) if content.startswith(b"\0") else [content]
    content = content.removeprefix(codecs.BOM_UTF8)
    if (entries := _one_document(content)) is not None:
        return "entry", entries
    lines = io.BytesIO(content if b"\n" in content else content.replace(b"\r", b"\n"))
    return "line", map(bytes.strip, lines)


def _frames(content: bytes) -> Iterator[bytes]:
    """Each message follows its length, as the OpenTelemetry Collector's file exporter writes them."""
    file = io.BytesIO(content)
    while length := file.read(_LENGTH_BYTES):
        yield file.read(int.from_bytes(length, "big"))


def _one_document(content: bytes) -> Iterable[bytes] | None:
    """If the whole file is one JSON value, laid out in any way: that value, or its elements."""
    for kind in (list[msgspec.Raw], msgspec.Raw):
        try:
            document = msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, RecursionError):
            continue
        return map(bytes, document) if isinstance(document, list) else [content]
    return None
