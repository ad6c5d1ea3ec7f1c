"""A file of messages, such as a dump of a topic: one a line, or framed if they are binary."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, compress, count, repeat
from typing import BinaryIO

import msgspec

from monitor.config.formats import Format
from monitor.config.limits import Limits
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.decode import Decoder
from monitor.decode.errors import as_malformed
from monitor.files.opening import BLOCK, line_blocks
from monitor.files.recording import Recording

_LENGTH_BYTES = 4
_SPREAD = re.compile(rb"\s*[\[{]+ *[\r\n]")
_VALUE_START = re.compile(r"\S")


def read_messages(
    file: BinaryIO, source: str, stem: str, format: Format, limits: Limits, text_fields: frozenset[str]
) -> Recording:
    decoder, recording, first = Decoder(format, limits, text_fields), Recording(source, stem), 1
    place, blocks = _split(file, source, format, limits)
    for block in blocks:
        add_messages(recording, decoder, place, compress(zip(count(first), repeat(NEVER), block), block))
        first += len(block)
    return recording.finish()


def add_messages(
    recording: Recording, decoder: Decoder, place: str, messages: Iterable[tuple[int, int, bytes]]
) -> None:
    """Each comes after its number and the time for points that have none.

    A bad message is counted and skipped. The first of each kind is described in a note.
    """
    for number, _, fault in decoder.add_all(messages):
        if fault.reason not in recording.refused:
            recording.notes.append(f"{place} {number}: {fault}")
        recording.refused[fault.reason] += 1
    recording.add(decoder.flush())


def _split(file: BinaryIO, source: str, format: Format, limits: Limits) -> tuple[str, Iterable[list[bytes]]]:
    """The word for a message's place in the file, and the messages, many at a time."""
    start = file.read(len(codecs.BOM_UTF8))
    file.seek(len(start) if start == codecs.BOM_UTF8 and not format.binary else 0)
    if format.binary:
        return "message", _frames(file, limits) if start.startswith(b"\0") else [[file.read()]]
    blocks = line_blocks(file, lambda: BLOCK)
    first = next(blocks)
    line = first.lstrip().partition(b"\n")[0].strip()
    if line.startswith((b"[", b"{")) and (line == first.strip() or _one_document(line) is None):
        first = b"".join([first, *blocks])
        if (entries := _one_document(first)) is not None:
            return "entry", [list(entries)]
        if _SPREAD.match(first):
            return "entry", [list(_spread_entries(first, source))]
    first = first if b"\n" in first else first.replace(b"\r", b"\n")
    lines = (block.removesuffix(b"\n").split(b"\n") for block in chain([first], blocks))
    return "line", (list(map(bytes.strip, block)) for block in lines)


def _frames(file: BinaryIO, limits: Limits) -> Iterator[list[bytes]]:
    """Each message follows its length, as kcat's %R and the Collector's file exporter write it."""
    messages, size = [], 0
    while length := file.read(_LENGTH_BYTES):
        messages.append(file.read(min(int.from_bytes(length, "big"), limits.file_bytes + 1)))
        size += _LENGTH_BYTES + len(messages[-1])
        if size >= BLOCK // 4:  # they hold more points than text does
            yield messages
            messages, size = [], 0
    yield messages


def _one_document(content: bytes) -> Iterable[bytes] | None:
    """If the whole file is one JSON value, laid out in any way: that value, or its elements."""
    for kind in (list[msgspec.Raw], msgspec.Raw):
        try:
            document = msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, RecursionError):
            continue
        return map(bytes, document) if isinstance(document, list) else [content]
    return None


def _spread_entries(content: bytes, source: str) -> Iterator[bytes]:
    """JSON on many lines that holds NaN, or that is several values as jq prints them."""
    try:
        text, decoder, end = content.decode(), json.JSONDecoder(), 0
        while start := _VALUE_START.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            yield from (json.dumps(entry).encode() for entry in (value if type(value) is list else [value]))
    except json.JSONDecodeError as error:
        raise MonitorError(f"{source}, line {error.lineno}: it is not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise MonitorError(f"{source}: {as_malformed(error)}") from None
