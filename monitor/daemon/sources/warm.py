"""The warm start: the topics' series' history from Prometheus, for which the topics' own points wait."""

import logging
import threading
from collections.abc import Iterator
from functools import partial

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, wall_clock
from monitor.daemon.sources.source import NO_BOUND, Flow, Intake, Prefetch, Progress, Source, pieces
from monitor.kafka.sample import Sample, sample_topics
from monitor.prometheus.warm_start import WarmStart

log = logging.getLogger(__name__)

_MESSAGES_PER_SERIES = 3
_YOUNG = MINUTE
"""Topics that began so recently may not have shown every series yet."""
_RESAMPLE_SECONDS = 5.0


class WarmSource(Source):
    """A thread of its own asks Prometheus. What stops it is raised by `poll`, and the next start resumes."""

    def __init__(self, settings: Settings, intake: Intake) -> None:
        self._intake, self._place = intake, intake.place
        self.flow, self.watermark = Flow(), self._place.warmed_to or NEVER
        self._history = Prefetch("warm-start", partial(_load, settings, self.watermark))

    def poll(self, paused: bool) -> bool:
        place = self._place
        if paused or place.warmed_to is None:
            return False
        if (batch := self._history.get()) is not None:
            self._intake.points.append(batch)
            self.watermark = place.warmed_to = max(self.watermark, batch.clock)
            self.flow, place.clock = Flow(heard_at=wall_clock()), max(place.clock, batch.clock)
        elif self._history.done:
            self.flow, self.watermark, place.warmed_to = Flow(level=True, caught_up=True), NO_BOUND, None
        return batch is not None

    def close(self) -> None:
        self._history.close()


def _load(settings: Settings, since: int, closed: threading.Event) -> Iterator[Batch]:
    take_sample = partial(sample_topics, settings, settings.limits.series * _MESSAGES_PER_SERIES)
    if not _is_settled(sample := take_sample()):
        log.info("the warm start waits for a minute of live points, to see which series there are")
    while not _is_settled(sample):
        if closed.wait(_RESAMPLE_SECONDS):
            return
        sample = take_sample()
    assert sample.oldest is not None and settings.warm_start is not None
    warm = WarmStart(settings, sample.batch, sample.oldest)
    log.info("warm start: %s", warm.report())
    progress = Progress(sample.oldest - settings.warm_start.history)
    for chunk in warm.batches(since):
        for batch in pieces(chunk):
            yield batch
            progress.note(batch.clock, sample.oldest, len(batch))
    counts = {"points": warm.points, "matched": warm.matched, "series": warm.total}
    log.info("the warm start is done: %s", warm.report(), extra=counts)


def _is_settled(sample: Sample) -> bool:
    return sample.oldest is not None and sample.oldest <= wall_clock() - _YOUNG
