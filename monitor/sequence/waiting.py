"""Points in any order, which wait for a watermark to put them in time order."""

from dataclasses import replace

import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import NEVER


class Waiting:
    """Has no clock: the same calls always give the same batches. Points of one time keep their order."""

    def __init__(self) -> None:
        self._runs: list[tuple[int, Batch]] = []
        """Each with its earliest time."""

    def add(self, batch: Batch) -> None:
        if len(batch):
            self._runs.append((int(batch.time.min()), batch))

    def release(self, watermark: int, clock: int) -> Batch:
        due, runs, self._runs = [], self._runs, []
        for earliest, run in runs:
            if earliest > watermark:
                self._runs.append((earliest, run))
            elif (ripe := run.time <= watermark).all():
                due.append(run)
            else:
                due.append(run.take(ripe))
                self.add(run.take(~ripe))
        joined = Batch.join(due)
        return replace(joined.rows(np.argsort(joined.time, kind="stable")), clock=clock)

    def unreleased(self) -> Batch:
        return replace(Batch.join([run for _, run in self._runs]), clock=NEVER)
