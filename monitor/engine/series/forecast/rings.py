"""Numbers in few bits, and rings of bins that hold them.

A code is a 16-bit logarithm, right to 0.14% from 1e-18 to 3e20. Codes keep the numbers' order.
A half is the upper half of a single. It is right to 0.4%, and takes no time to read.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.core.records import Doubles, Record
from monitor.engine.series.forecast.arrays import Values, table

Half = Annotated[int, np.uint16]
Halves = NDArray[np.uint16]


def encoded(value: Any) -> Any:
    size = np.minimum(np.rint(256 * (np.log2(np.maximum(np.abs(value), 2.0**-60)) + 60)), 32767)
    return np.sign(value) * size


def decoded(code: Any) -> Any:
    return np.sign(code) * np.exp2(np.abs(code) / 256 - 60)


def halved(value: Any) -> Any:
    return (np.float32(value).view(np.uint32) + 0x8000) >> 16


def restored(half: Any) -> Any:
    return np.uint32(np.uint32(half) << 16).view(np.float32)


encode, decode, halve, restore = kernel(encoded), kernel(decoded), kernel(halved), kernel(restored)
"""Those take arrays, and these one number in compiled code."""
_BLANK = -32768
_VALUES = np.append(np.nan, decoded(np.arange(_BLANK + 1, -_BLANK, dtype=float)))
_BLOCK, _STEP, _NONE, _UNKNOWN = 8, 12, 254, 255
"""The sizes of so many bins share a top, the highest of them. Each is counted down from it, in steps of
so many codes. What is under a 3,800th of the top counts as none.
"""


class Ring(Record):
    """The newest bin is `filling`. The others are codes, in a `unit`.

    A ring of sizes, which are never negative, has `tops` and a byte for each. They are right to 1.8%.
    """

    width: int
    newest: int
    count: int
    unit: float
    filling: Doubles
    codes: NDArray
    tops: NDArray


def ring_of(columns: int, bins: int, sizes: bool = False) -> type[Ring]:
    fields = {
        "filling": Annotated[Doubles, columns],
        "codes": Annotated[NDArray[np.uint8] if sizes else NDArray[np.int16], columns, bins],
        "tops": Annotated[NDArray[np.int16], bins // _BLOCK * sizes],
    }
    return type("Ring", (Ring,), {"__annotations__": fields})


@dataclass(frozen=True)
class Grid:
    """Evenly spaced bins: `bins[column, i]` belongs to the bin numbered `first + i`."""

    first: int
    width: int
    bins: Values

    @property
    def end(self) -> int:
        return self.first + self.bins.shape[1]

    @property
    def span(self) -> int:
        return self.bins.shape[1] * self.width

    @property
    def moments(self) -> NDArray[np.int64]:
        return np.arange(self.first, self.end) * self.width + self.width // 2

    def between(self, first: int, end: int) -> Values:
        """The bins with these numbers, known or not."""
        bins = np.full((len(self.bins), end - first), np.nan)
        start, stop = max(first, self.first), min(end, self.end)
        if start < stop:
            bins[:, start - first : stop - first] = self.bins[:, start - self.first : stop - self.first]
        return bins


def bins_of(ring: np.void, first: int, end: int) -> Values:
    """A ring's bins with these numbers, known or not. The newest may still be filling."""
    newest = int(ring["newest"])
    bins = _read(ring["codes"], ring["tops"], _VALUES, ring["unit"], newest, first, end)
    if first <= newest < end and ring["count"]:
        bins[:, newest - first] = ring["filling"]
    return bins


def grid_of(ring: np.void) -> Grid:
    """A ring's bins from the first that is known."""
    end, width = int(ring["newest"]) + 1, int(ring["width"])
    bins = bins_of(ring, end - ring["codes"].shape[1], end)
    known = bins[0] == bins[0]
    start = int(known.argmax())
    bins = bins[:, start if width and known[start] else len(known) :]
    return Grid(end - bins.shape[1], width, bins)


def store_grid(ring: np.void, grid: Grid) -> None:
    """The inverse of `grid_of`."""
    first, ring["unit"] = grid.end - ring["codes"].shape[1], ring["unit"] or 1.0
    bins = grid.between(first, grid.end)
    _write(ring["codes"], ring["tops"], bins, ring["unit"], first)
    ring["width"], ring["newest"] = grid.width, grid.end - 1
    ring["filling"], ring["count"] = bins[:, -1], np.isfinite(bins[0, -1])


@kernel
def enter(ring: Ring, moment: int) -> None:
    """Count a point into its bin. If it is the first there, `filling` is at zero."""
    if not 0 <= moment - ring.newest * ring.width < ring.width or ring.count == 0:
        number = moment // ring.width
        _move_on(ring.codes[:], ring.tops[:], ring.filling[:], ring.unit, ring.newest, ring.count, number)
        ring.newest, ring.count = number, 0
    ring.count += 1


@kernel
def bin_at(ring: Ring, column: int, number: int) -> float:
    """Of a finished bin."""
    code = _code_at(ring.codes[:], ring.tops[:], column, number % ring.codes.shape[1])
    return np.nan if code == _BLANK else decode(float(code)) * ring.unit


@kernel
def _move_on(
    codes: NDArray, tops: NDArray, filling: NDArray, unit: float, newest: int, count: int, number: int
) -> None:
    """Finish the newest bin, and blank those that are passed over."""
    size = codes.shape[1]
    for passed in range(max(newest, number - size), max(number, newest + 1)):
        for column in range(len(codes)):
            value = filling[column] / unit if count and passed == newest else np.nan
            _put(codes, tops, column, passed % size, value)
    for column in range(len(codes)):
        filling[column] = 0.0


@kernel
def _write(codes: NDArray, tops: NDArray, bins: Values, unit: float, first: int) -> None:
    for place in range(bins.shape[1] - 1):
        for column in range(len(codes)):
            _put(codes, tops, column, (first + place) % codes.shape[1], bins[column, place] / unit)


@kernel
def _read(
    codes: NDArray, tops: NDArray, values: Values, unit: float, newest: int, first: int, end: int
) -> Values:
    bins, size = table(len(codes), end - first), codes.shape[1]
    start = max(first, newest + 1 - size)
    for column in range(len(codes)):
        slot = start % size
        for number in range(start, min(end, newest)):
            bins[column, number - first] = values[_code_at(codes, tops, column, slot) - _BLANK] * unit
            slot = slot + 1 if slot + 1 < size else 0
    return bins


@kernel
def _code_at(codes: NDArray, tops: NDArray, column: int, slot: int) -> int:
    code = int(codes[column, slot])
    if not len(tops):
        return code
    return _BLANK if code == _UNKNOWN else max(int(tops[slot // _BLOCK]) - code, 0) * _STEP * (code != _NONE)


@kernel
def _put(codes: NDArray, tops: NDArray, column: int, slot: int, value: float) -> None:
    """Bins come in order, so the first of a block does away with the rest, which are the ring's oldest."""
    if not len(tops):
        codes[column, slot] = encode(value) if value == value else _BLANK
        return
    block, steps = slot // _BLOCK, int(encode(value) + _STEP // 2) // _STEP if value > 0 else 0
    fresh = column == 0 and slot % _BLOCK == 0
    if fresh or steps > tops[block]:
        for each in range(len(codes)):
            for place in range(block * _BLOCK, (block + 1) * _BLOCK):
                if fresh:
                    codes[each, place] = _UNKNOWN
                elif codes[each, place] != _UNKNOWN:
                    codes[each, place] = min(int(codes[each, place]) + steps - int(tops[block]), _NONE)
        tops[block] = steps
    codes[column, slot] = min(tops[block] - steps, _NONE) if value == value else _UNKNOWN
