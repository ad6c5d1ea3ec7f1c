"""Scoring a table's rows by the method of a given name, and writing the table out with its scores."""

import math
from importlib import import_module
from typing import BinaryIO

import msgspec
import numpy as np
import pandas as pd

from monitor.core.errors import MonitorError
from monitor.core.text import quoted, safe_text
from monitor.files.numbers import MISSING
from monitor.files.table import Column, Table, Text
from monitor.tables import METHODS
from monitor.tables.columns import Options, choose, extract

_MOST_TREES = 10_000


def score_rows(frame: pd.DataFrame, name: str, options: Options) -> tuple[pd.DataFrame, list[str]]:
    """`score` and `outlier` for each row (and `cell`, from the cube), and notes for the user.

    The frame's columns have distinct names, which are text. A row that cannot be scored gets NaN.
    """
    _check(name, options)
    method = METHODS[name]
    numbers, labels = choose(frame, method.takes, options)
    columns, usable, notes = extract(frame, numbers, labels, method.takes)
    scored = {"score": np.where(usable, 0, np.nan), "outlier": np.zeros(len(frame), np.bool_)}
    scored |= {"cell": np.full(len(frame), "", object)} if name == "cube" else {}
    if columns.codes if labels else columns.number_names:
        verdict = getattr(import_module(f"monitor.tables.{method.module}"), name)(columns, options)
        for column, values in scored.items():
            values[usable] = getattr(verdict, column)
    if options.threshold is not None:
        scored["outlier"] = scored["score"] > options.threshold
    for option in dict.fromkeys(option for each in METHODS.values() for option in each.options):
        if option not in method.options and getattr(options, option) != getattr(Options(), option):
            notes.append(f"{name} makes no use of `{option}`")
    return pd.DataFrame(scored, frame.index), notes


def _check(name: str, options: Options) -> None:
    faults = {
        f"unknown method {name!r}; choose from {', '.join(METHODS)}": name not in METHODS,
        "`neighbors` must be at least 1": options.neighbors is not None and options.neighbors < 1,
        "`share` must be above 0 and at most 1": options.share is not None and not 0 < options.share <= 1,
        "give `neighbors` or `share`, not both": None not in (options.neighbors, options.share),
        f"`trees` must be from 1 to {_MOST_TREES:,}": not 1 <= options.trees <= _MOST_TREES,
        "`seed` must be from 0 to 2**63 - 1": not 0 <= options.seed < 2**63,
        "`threshold` must be a number": options.threshold is not None and math.isnan(options.threshold),
    }
    for fault, found in faults.items():
        if found:
            raise MonitorError(fault)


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
    lines = list(map(",".join, zip(*columns, strict=True)))
    file.writelines(f"{lines[row]}\n".encode() for row in np.argsort(-score, kind="stable").tolist())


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
