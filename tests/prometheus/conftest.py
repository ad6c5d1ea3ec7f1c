"""One Prometheus and one VictoriaMetrics that hold the same two days, which end now."""

from dataclasses import dataclass

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, wall_clock
from tests.support.prometheus import Prometheus, VictoriaMetrics, openmetrics
from tests.support.signals import Signal, flat


@dataclass
class Stored:
    server: Prometheus | VictoriaMetrics
    hits: Signal
    """`hits{host="a"}`, which jumps 20 minutes before its end. `sent_total` is its running sum."""

    @property
    def url(self):
        return self.server.url


@pytest.fixture(scope="package", params=["prometheus", "victoria-metrics"])
def stored(request, tmp_path_factory):
    length = 2 * DAY
    shape = flat(length, MINUTE).noisy(2).mapped(np.round).changed(length - 20 * MINUTE, 5 * MINUTE, 900)
    hits = Signal(shape.offset, shape.value, wall_clock() // MINUTE * MINUTE - length - 2 * MINUTE - 7000)
    early = hits.time < hits.start + HOUR
    history = openmetrics(
        {
            'hits{host="a"}': (hits.time, hits.value),
            'hits{host="$1 \\"b\\""}': (hits.time, 7),
            'sent_total{host="a"}': (hits.time, hits.value.cumsum()),
            'owner{host="a",team="old"}': (hits.time[early], 1),
            'owner{host="a",team="new"}': (hits.time[50:], 1),
        }
    )
    directory = tmp_path_factory.mktemp(request.param)
    if request.param == "prometheus":
        with Prometheus(directory).backfill(history) as server:
            yield Stored(server, hits)
    else:
        with VictoriaMetrics(directory) as server:
            yield Stored(server.store(history), hits)
