"""Scoring a replay's streams, in this process or in one for each core.

Either way a step is asked for at once, and gives a function that waits for its outcome.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from typing import Any, SupportsBytes

import numpy as np
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.scores import Result
from monitor.core.sightings import Sighting
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.pipeline import Pipeline

Units = Mapping[str, SupportsBytes]
_MOST_WORKERS = 8
"""The process that reads and writes cannot keep more than these busy."""


def usable_cores() -> int:
    """1 outside Linux, where it is not safe to fork."""
    return min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if hasattr(os, "sched_getaffinity") else 1


class Solo:
    """Scores one stream in this process."""

    ahead = -1
    """How many points may be asked for before an outcome is waited for."""

    def __init__(self, pipeline: Pipeline, units: Units) -> None:
        self._pipeline = pipeline
        for unit, state in units.items():
            pipeline.load_unit(unit, bytes(state))
        self.live = pipeline.engine.live_series()
        """At the start."""

    def process(self, batch: Batch) -> Callable[[], Result]:
        return partial(self._pipeline.apply, batch)

    def end(self, keep: Callable[[bytes], SupportsBytes]) -> Callable[[], Units]:
        engine = self._pipeline.engine
        units = [GUIDANCE] * bool(engine.guidance) + engine.units()
        return lambda: {unit: keep(engine.dump(unit)) for unit in units}


class Crew:
    """Scores one stream in some workers, and deals its series out among them.

    A worker does what it is asked in order, so the next stream may be begun before this one is done.
    """

    ahead = 1 << 20

    def __init__(
        self, workers: Sequence[Executor], settings: Settings, joint: str | None, units: Units, scores: bool
    ) -> None:
        self._scores = scores
        self._workers, self._sized = workers, settings.policies.sized
        self._worker_of: dict[str, int] = {}
        shares: list[dict[str, bytes]] = [{} for _ in workers]
        for unit, state in units.items():
            for share in shares if unit == GUIDANCE else [shares[self._deal(unit.partition(":")[2])]]:
                share[unit] = bytes(state)
        answers = self._ask(_begin, [(joint, share) for share in shares])
        begun = answers() if units else []  # a new stream has nothing to wait for
        self.live = [sighting for live, _ in begun for sighting in live]
        self.warnings = [warning for _, warnings in begun for warning in warnings]

    def process(self, batch: Batch) -> Callable[[], Result]:
        places, parts = [], [batch]
        if len(self._workers) > 1:
            worker = np.array([self._deal(key) for key in batch.keys], np.int8).take(batch.index)
            places = [np.flatnonzero(worker == number) for number in range(len(self._workers))]
            parts = [batch.take(own) for own in places]
        answers = self._ask(_process, [(part, self._scores) for part in parts])
        return lambda: _joined(answers(), parts, places if self._scores else [])

    def end(self, keep: Callable[[bytes], SupportsBytes]) -> Callable[[], Units]:
        answers = self._ask(_end, [()] * len(self._workers))
        return lambda: {unit: keep(state) for units in answers() for unit, state in units.items()}

    def _deal(self, key: str) -> int:
        """A size goes where the series that it limits does."""
        name, brace, labels = key.partition("{")
        key = self._sized.get(name, name) + brace + labels
        return self._worker_of.setdefault(key, len(self._worker_of) % len(self._workers))

    def _ask(self, task: Callable[..., Any], arguments: list[tuple]) -> Callable[[], list[Any]]:
        futures = [worker.submit(task, *own) for worker, own in zip(self._workers, arguments, strict=True)]
        return lambda: [future.result() for future in futures]


def fork_workers(settings: Settings, count: int) -> list[Executor]:
    forking = multiprocessing.get_context("fork")
    return [ProcessPoolExecutor(1, forking, _start, (settings,)) for _ in range(count)]


def _joined(results: list[Result], parts: list[Batch], places: list[NDArray]) -> Result:
    """What one engine would have given for the whole batch. Without `places`, the rows are in no order."""
    if len(results) == 1:
        return results[0]
    whole = Result()
    for result in results:
        whole.extend(result)
    if places:
        shares = zip(results, parts, places, strict=True)
        order = [own[_points_of(result.rows, part)] for result, part, own in shares]
        whole.rows = whole.rows.take(np.argsort(np.concatenate(order), kind="stable"))
    whole.events.sort(key=lambda event: (event.at, event.series))
    return whole


def _points_of(rows: NDArray, batch: Batch) -> NDArray | slice:
    """The place in the batch of each row's point: the first of its series and time that has a value."""
    if len(rows) == len(batch):
        return slice(None)
    moments = np.unique(batch.time)
    points, scored = (
        series.astype(np.int64) * len(moments) + np.searchsorted(moments, time)
        for series, time in ((batch.index, batch.time), (rows["series"], rows["time"]))
    )
    order = np.lexsort((~np.isfinite(batch.value), points))
    return order[np.searchsorted(points[order], scored)]


# In a worker.

_settings: Settings
_solo: Solo


def _start(settings: Settings) -> None:
    global _settings
    _settings = settings
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _begin(joint: str | None, units: Units) -> tuple[list[Sighting], list[str]]:
    global _solo
    warnings: list[str] = []
    _solo = Solo(Pipeline(_settings, joint=joint, warn=warnings.append), units)
    return _solo.live, warnings


def _process(batch: Batch, scores: bool) -> Result:
    result = _solo.process(batch)()
    if not scores:  # a fifteenth of the bytes to send
        result.rows = repack_fields(result.rows[["series", "state"]])
    return result


def _end() -> Units:
    return _solo.end(bytes)()
