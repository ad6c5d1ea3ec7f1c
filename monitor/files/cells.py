"""Cutting a block of CSV into columns. pandas takes longer to cut a long table than this does to read it.

The hottest indexes are unsigned, so that numba does not test whether they count from the end.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.files.numbers import MISSING

Bytes = NDArray[np.uint8]
Spans = NDArray[Any]
"""For each cell, where its bytes begin and end."""

_LF, _CR, _SPACE, _QUOTE, _MINUS, _ZERO, _NINE = b'\n\r "-09'
_EXACT_DIGITS = 15
"""So many fit a float, so one division gives the nearest to what was written."""
_TENS = 10.0 ** np.arange(_EXACT_DIGITS + 1)
_SCATTER = 0x2545F4914F6CDD1D
_SPELLED = dict.fromkeys(MISSING, np.nan) | {word: float(word) for word in ("inf", "-inf", "+Inf", "-Inf")}
_WHOLE, _UNCLOSED = 0, -1


class Cells:
    """A row of fewer than `width` cells is filled up with empty ones. Raises ValueError for a longer one."""

    def __init__(self, block: bytes, start: int, separator: str, width: int) -> None:
        self._data = data = np.frombuffer(bytearray().join([block, b"\n" * 8]), np.uint8)
        self._eights = np.ndarray(len(data) - 7, np.int64, data, strides=1)
        """From each byte, the next eight as one number."""
        spans = np.empty((width, _count_lines(data), 2), np.uint32 if len(data) < 1 << 32 else np.uint64)
        rows, place, fault = _split(data, start, ord(separator), spans)
        if fault != _WHOLE:
            line = 1 + max(block.count(end, 0, place) for end in (_LF, _CR))
            cause = "a quote is never closed" if fault == _UNCLOSED else f"{fault} cells, not {width}"
            raise ValueError(f"line {line}: {cause}")
        self._spans = spans[:, :rows]

    def written(self, column: int, rows: NDArray | slice) -> list[str]:
        return _joined(self._data, self._spans[column][rows]).tobytes().decode().split("\0")[:-1]

    def coded(self, column: int) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's place among the column's distinct cells, and those."""
        codes, firsts = _factorized(self._eights, self._spans[column])
        return codes, self.written(column, firsts)

    def numbers(self, column: int, mark: str) -> NDArray[np.float64] | None:
        """None unless each cell is a plain number with this decimal `mark`, or has no value."""
        spans = self._spans[column]
        values = _decimals(self._data, spans, ord(mark))
        if np.isfinite(values).all():
            return values
        words, long = np.flatnonzero(np.isnan(values) & (spans[:, 0] < spans[:, 1])), np.isinf(values)
        as_json = bytes.maketrans(b"\0.," if mark == "." else b"\0,.", b",.?")
        try:
            for rows in words[:1], words:  # the first spares going through a column of text
                values[rows] = [_SPELLED[word] for word in self.written(column, rows)]
            listed = _joined(self._data, spans[long]).tobytes()[:-1].translate(as_json)
            values[long] = msgspec.json.decode(b"[%s]" % listed, type=list[float])
        except (KeyError, msgspec.DecodeError):
            return None
        return values


@kernel
def _count_lines(data: Bytes) -> int:
    """Those that are not empty."""
    count = np.uint32(0)
    for at in range(len(data) - 1):
        last, after = data[at], data[at + 1]
        count = np.uint32(count + (((after == _LF) | (after == _CR)) & (last != _LF) & (last != _CR)))
    return int(count)


@kernel
def _split(data: Bytes, at: int, separator: int, spans: Spans) -> tuple[int, int, int]:
    """Fill `spans[column, row]`. Gives the rows, where it stopped, and the fault or a long row's cells."""
    row, ends = 0, np.zeros(256, np.bool_)
    ends[separator] = ends[_LF] = ends[_CR] = True
    while at < len(data):
        begun, column, more = at, 0, data[at] != _LF and data[at] != _CR
        while more:
            while data[np.uint64(at)] == _SPACE:
                at += 1
            start = at
            if data[np.uint64(at)] == _QUOTE:
                start, at = _unquote(data, at)
                if at == len(data):
                    return row, begun, _UNCLOSED
            while not ends[data[np.uint64(at)]]:
                at += 1
            if column < len(spans):
                spans[column, row, 0], spans[column, row, 1] = start, at
            column, more = column + 1, data[np.uint64(at)] == separator
            at += 1
        if column > len(spans):
            return row, begun, column
        if column:
            for absent in range(column, len(spans)):
                spans[absent, row, 0] = spans[absent, row, 1] = at - 1
            row += 1
        else:
            at += 1
    return row, at, _WHOLE


@kernel
def _unquote(data: Bytes, opening: int) -> tuple[int, int]:
    """Move what is in quotes up against what follows them, less the doubled quotes. Gives where it lies."""
    end = opening + 1
    while end < len(data) and (data[end] != _QUOTE or data[end + 1] == _QUOTE):
        end += 2 if data[end] == _QUOTE else 1
    if end == len(data):
        return opening, end
    start, at = end + 1, end - 1
    while at > opening:
        start -= 1
        data[start] = data[at]
        at -= 2 if data[at] == _QUOTE else 1
    return start, end + 1


@kernel
def _decimals(data: Bytes, spans: Spans, mark: int) -> NDArray[np.float64]:
    """Short decimals. Any other cell is infinite if it ends in a digit, as longer ones do, or else NaN."""
    values = np.empty(len(spans))
    for row in range(len(spans)):
        start, end = _span(spans, row)
        while end > start and data[end - 1] == _SPACE:
            end -= 1
        negative = data[start] == _MINUS
        whole, point, short = np.int64(0), end, 0 < end - start - negative <= _EXACT_DIGITS
        for at in range(start + negative, end if short else 0):
            byte = np.int64(data[np.uint64(at)])
            if _ZERO <= byte <= _NINE:
                whole = 10 * whole + (byte - _ZERO)
            elif byte == mark and point == end:
                point = at + 1
            else:
                short = False
        if end == start or not _ZERO <= data[end - 1] <= _NINE:
            values[row] = np.nan
        else:
            values[row] = (-whole if negative else whole) / _TENS[end - point] if short else np.inf
    return values


@kernel
def _factorized(eights: NDArray[np.int64], spans: Spans) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each cell's number, and the rows where the distinct ones first appear. A hash table holds those."""
    bits = int(np.log2(len(spans) + 1)) + 2
    table, count = np.zeros(1 << bits, np.int32), 0
    codes, firsts = np.empty(len(spans), np.intp), np.empty(len(spans), np.intp)
    for row in range(len(spans)):
        start, end = _span(spans, row)
        slot = _hash(eights, start, end) >> (64 - bits) & (len(table) - 1)
        while table[slot]:
            first = table[slot] - 1
            if _same(eights, start, end, *_span(spans, first)):
                codes[row] = codes[first]
                break
            slot = (slot + 1) & (len(table) - 1)
        else:
            table[slot], firsts[count], codes[row] = row + 1, row, count
            count += 1
    return codes, firsts[:count]


@kernel
def _span(spans: Spans, row: int) -> tuple[Any, Any]:
    return np.int64(spans[np.uint64(row), 0]), np.int64(spans[np.uint64(row), 1])


@kernel
def _hash(eights: NDArray[np.int64], at: int, end: int) -> int:
    digest = 0
    while at < end:
        digest = (digest ^ (digest >> 29) ^ _head(eights, at, end)) * _SCATTER
        at += 8
    return digest


@kernel
def _same(eights: NDArray[np.int64], at: int, end: int, other: int, other_end: int) -> bool:
    if end - at != other_end - other:
        return False
    while at < end and _head(eights, at, end) == _head(eights, other, other_end):
        at, other = at + 8, other + 8
    return at >= end


@kernel
def _head(eights: NDArray[np.int64], at: int, end: int) -> int:
    """The eight bytes from `at`, less those from `end` on."""
    return eights[np.uint64(at)] << 8 * max(at + 8 - end, 0)


@kernel
def _joined(data: Bytes, spans: Spans) -> Bytes:
    """The cells, with a zero byte after each and none inside."""
    size = len(spans)
    for row in range(len(spans)):
        size += spans[row, 1] - spans[row, 0]
    joined, size = np.zeros(size, np.uint8), 0
    for row in range(len(spans)):
        for at in range(spans[row, 0], spans[row, 1]):
            joined[size] = data[at] if data[at] else _SPACE
            size += 1
        size += 1
    return joined
