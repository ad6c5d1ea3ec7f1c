"""Points from several readers, each in its own order, that wait for a watermark to put them in one."""

from dataclasses import replace

import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import NEVER


class Waiting:
    """Has no clock: the same calls always give the same batches. Points of one time keep their order."""

    def __init__(self) -> None:
        self._runs: list[Batch] = []

    def add(self, batch: Batch) -> None:
        if len(batch):
            self._runs.append(batch)

    def release(self, watermark: int, clock: int) -> Batch:
        due, kept = [], []
        for run in self._runs:
            ripe = run.time <= watermark
            if ripe.all():
                due.append(run)
            elif ripe.any():
                due.append(run.take(ripe))
                kept.append(run.take(~ripe))
            else:
                kept.append(run)
        self._runs = kept
        joined = Batch.join(due)
        return replace(joined.rows(np.argsort(joined.time, kind="stable")), clock=clock)

    def unreleased(self) -> Batch:
        return replace(Batch.join(self._runs), clock=NEVER)
