"""`monitor.outliers`: the table methods over data frames and arrays."""

import logging
from collections.abc import Hashable, Iterable

import pandas as pd
from numpy.typing import ArrayLike

from monitor.core.errors import MonitorError
from monitor.tables.columns import Options
from monitor.tables.scoring import score_rows

_log = logging.getLogger(__name__)


def outliers(
    data: pd.DataFrame | pd.Series | ArrayLike,
    method: str = "lof",
    *,
    columns: str | Iterable[Hashable] = (),
    labels: str | Iterable[Hashable] = (),
    neighbors: int | None = None,
    share: float | None = None,
    standardize: bool = False,
    threshold: float | None = None,
    trees: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """Score each row of a table. The arguments are the options of `monitor outliers`.

    Returns `score` and `outlier`, and from the cube `cell`, in the order and with the index of `data`.
    A row with missing cells scores NaN. An array's columns go by their positions. Which columns were used
    or left out is logged at level INFO. Raises `MonitorError` for data or options that the method cannot use.
    """
    frame = pd.DataFrame(data).infer_objects().rename(columns=str)
    if frame.columns.has_duplicates:
        raise MonitorError(f"two columns are called {frame.columns[frame.columns.duplicated()][0]!r}")
    options = Options(_names(columns), _names(labels), threshold, neighbors, share, standardize, trees, seed)
    scored, notes = score_rows(frame, method, options)
    for note in notes:
        _log.info(note)
    return scored


def _names(given: str | Iterable[Hashable]) -> list[str]:
    return [given] if isinstance(given, str) else [str(name) for name in given]
