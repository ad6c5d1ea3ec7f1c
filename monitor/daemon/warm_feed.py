"""The feed of a first start with `warm_start`: history from Prometheus, and then the topics."""

import logging
import threading
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, steady_clock, wall_clock
from monitor.daemon.feed import Feed, Flow
from monitor.daemon.prefetch import Prefetch, Progress, pieces
from monitor.kafka.sample import Sample, sample_topics
from monitor.prometheus.warm_start import WarmStart

log = logging.getLogger(__name__)

_MESSAGES_PER_SERIES = 3
_YOUNG = MINUTE
"""Topics that began so recently may not have shown every series yet."""
_RESAMPLE_SECONDS = 5.0


class _Place(msgspec.Struct):
    """The cursor and the checkpoint. To the feed that follows, it reads as the start of the topics."""

    warmed_to: int | None = None


def is_warming(cursor: bytes | None) -> bool:
    """Whether nothing of the topics has been logged yet."""
    return _warmed_to(cursor) is not None


def _warmed_to(place: bytes | None) -> int | None:
    return msgspec.msgpack.decode(place, type=_Place).warmed_to if place else NEVER


class WarmFeed:
    """A thread of its own asks Prometheus. What stops it is raised by `poll`, and the next start resumes."""

    repeating = False

    def __init__(
        self, settings: Settings, checkpoint: bytes | None, then: Callable[[Settings], Feed]
    ) -> None:
        self.flow = Flow()
        self._settings, self._then = settings, then
        self._live: Feed | None = None
        self._clock = _warmed_to(checkpoint) or NEVER
        self._loading = False
        sample = self._sample()  # here, so that a wrong broker or topic stops the start
        self._history = Prefetch("warm-start", partial(self._load, sample))

    def poll(self, wait: int) -> Batch | None:
        if self._live:
            batch = self._live.poll(wait)
            self.flow = self._live.flow
            return batch
        self.flow = Flow(heard_at=steady_clock() if self._loading else NEVER)
        if (batch := self._history.get(wait)) is not None:
            self._clock = max(self._clock, batch.clock)
        elif self._history.done:
            self._live = self._then(self._settings)
        return batch

    def cursor(self) -> bytes:
        return self._live.cursor() if self._live else msgspec.msgpack.encode(_Place(self._clock))

    def checkpoint(self) -> bytes:
        return self._live.checkpoint() if self._live else self.cursor()

    def reconfigure(self, settings: Settings) -> None:
        self._settings = settings
        if self._live:
            self._live.reconfigure(settings)

    def close(self) -> None:
        self._history.close()
        if self._live:
            self._live.close()

    def _sample(self) -> Sample:
        return sample_topics(self._settings, self._settings.limits.series * _MESSAGES_PER_SERIES)

    def _load(self, sample: Sample, closed: threading.Event) -> Iterator[Batch]:
        settings, since = self._settings, self._clock
        if not _is_settled(sample):
            log.info("the warm start waits for a minute of live points, to see which series there are")
        while not _is_settled(sample):
            if closed.wait(_RESAMPLE_SECONDS):
                return
            sample = self._sample()
        assert sample.oldest is not None and settings.warm_start is not None
        self._loading = True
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
