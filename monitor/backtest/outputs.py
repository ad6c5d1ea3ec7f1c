"""The file of `replay --scores`."""

from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import SECOND
from monitor.core.scores import Result, State
from monitor.core.text import quoted, safe_text

_MEASURES = ("value", "expected", "lower", "upper")
_SCORES = ("lof", "iforest", "score")
_SCORE_DECIMALS = 7
"""Enough to tell the first float32 above 1 from 1."""
_ROWS_AT_ONCE = 1 << 12
_STATES = np.array([state.label.encode() for state in State], object)


class ScoresFile:
    """One CSV row for each scored point."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.write(",".join(("timestamp", "series", *_MEASURES, *_SCORES, "state")).encode() + b"\n")

    def add(self, result: Result) -> None:
        series = np.array([cell.encode() for cell in quoted(list(map(safe_text, result.keys)))], object)
        for start in range(0, len(result.rows), _ROWS_AT_ONCE):
            rows = result.rows[start : start + _ROWS_AT_ONCE]
            numbers = [rows[name].copy() for name in _MEASURES]
            numbers += [rows[name].astype(np.float64).round(_SCORE_DECIMALS) for name in _SCORES]
            columns = (
                _times(rows["time"]),
                series[rows["series"]].tolist(),
                _numbers(numbers),
                _STATES[rows["state"]].tolist(),
            )
            self._file.write(b"\n".join(map(b",".join, zip(*columns, strict=True))) + b"\n")


def _times(time: NDArray[np.int64]) -> list[bytes]:
    """RFC 3339, with a fraction only where there is one."""
    fresh = np.diff(time, prepend=time[0] - 1) != 0
    moments = time[fresh].astype("datetime64[ms]")
    text = np.strings.add(moments.astype("datetime64[s]").astype("S19"), b"Z").astype(object)
    exact = time[fresh] % SECOND != 0
    text[exact] = np.strings.add(moments[exact].astype("S23"), b"Z")
    return text[np.cumsum(fresh) - 1].tolist()


def _numbers(columns: list[NDArray[np.float64]]) -> list[bytes]:
    """Each row's cells, joined. The JSON encoder prints floats exactly, and ten times as fast as Python."""
    lines = msgspec.json.Encoder().encode_lines(zip(*(column.data for column in columns), strict=True))
    return lines.translate(None, b"[]null")[:-1].split(b"\n")
