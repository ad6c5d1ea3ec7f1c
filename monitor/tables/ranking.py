"""The output of `monitor outliers`: the table as it was written, with scores added, highest first."""

from typing import BinaryIO

import msgspec
import numpy as np
import pandas as pd

from monitor.core.spreadsheet import quoted, safe_text
from monitor.files.numbers import MISSING
from monitor.files.table import Column, Table, Text

_ROWS_AT_ONCE = 1 << 14


def write_ranking(table: Table, scored: pd.DataFrame, file: BinaryIO) -> None:
    """Rows with equal scores keep their order, and those with none come last."""
    names = [_apart(name, scored, table) for name in table.columns] + list(scored)
    file.write(",".join(quoted(list(map(safe_text, names)))).encode() + b"\n")

    score = scored["score"].to_numpy()
    flags = np.where(np.isnan(score), "", np.where(scored["outlier"], "1", "0"))
    # The JSON encoder prints floats exactly, and ten times as fast as Python.
    scores = msgspec.json.encode(score.tolist())[1:-1].decode().replace("null", "").split(",")
    written = table.written()
    columns = [_safe(written[name].tolist(), column) for name, column in table.columns.items()]
    columns += [scores, flags.tolist()]
    if "cell" in scored:
        columns.append(quoted(list(map(safe_text, scored["cell"].tolist()))))
    lines = np.array(list(map(",".join, zip(*columns, strict=True))), object)
    order = np.argsort(-score, kind="stable")
    for start in range(0, len(order), _ROWS_AT_ONCE):
        file.write("\n".join(lines[order[start : start + _ROWS_AT_ONCE]].tolist()).encode() + b"\n")


def _apart(name: str, added: pd.DataFrame, given: Table) -> str:
    """An input column called `score` becomes `input_score`."""
    if name in added:
        while name in added or name in given.columns:
            name = f"input_{name}"
    return name


def _safe(cells: list[str], read: Column) -> list[str]:
    """A column's cells for CSV. Whatever was not read as a number is kept from running as a formula."""
    for row in range(len(cells)) if isinstance(read, Text) else np.flatnonzero(np.isnan(read)).tolist():
        if cells[row] not in MISSING:
            cells[row] = safe_text(cells[row])
    return quoted(cells)
