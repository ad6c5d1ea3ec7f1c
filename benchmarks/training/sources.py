"""The cases that a combiner learns from: generated kinds, and folders of labelled files."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import accuracy, situations
from benchmarks.situations import plain
from benchmarks.situations.case import Case
from benchmarks.situations.shapes import HOUR, MONDAY
from benchmarks.training.kinds import groups, moderate, odd, varied
from monitor.backtest.accuracy import first_judged_row, incident_spans
from monitor.config.settings import Settings
from monitor.core.clock import SECOND
from monitor.files.recording import Timeline

GENERATED = {
    "series": {
        "plain": (plain.KINDS, 20, 4.0),
        "situations": ([kind for kind in situations.KINDS.values() if kind not in plain.KINDS], 8, 2.1),
        "varied": (varied.KINDS, 3, 2.0),
        "odd": (odd.KINDS, 3, 2.0),
        "moderate": (moderate.KINDS, 6, 3.0),
    },
    "groups": {"groups": (groups.KINDS, 36, 3.0)},
}
"""For each combiner, sets of kinds with their cases a kind and their weight."""
CERTAIN = ("plain", "situations", "groups")
"""The sets in which nobody would dispute the right outcome."""
FOLDER_WEIGHT, SPARSE_CALM = 90, 0.15
"""A folder counts by the root of its incidents. Where labels leave out many, calm counts for little."""
FIRST_SEED = 1000
"""Lower seeds are left for tests and figures."""


@dataclass(frozen=True)
class Source:
    family: str
    name: str
    number: int
    make: Callable[[], Case]
    weights: tuple[float, float]
    """Its own, and a factor for its calm stretches."""
    timeline: Timeline | None = None
    """The labels, if it is a file."""

    @property
    def aftermath(self) -> float:
        return 0 if self.timeline else 12 * HOUR


def drawn(kind: Callable, seed: int) -> Case:
    return kind(np.random.default_rng([zlib.crc32(kind.__name__.encode()), seed]))


def generated(combiner: str, turn: int) -> list[Source]:
    """Each turn draws other cases."""
    return [
        Source(family, kind.__name__, seed, partial(drawn, kind, seed), (weight, 1))
        for family, (kinds, count, weight) in GENERATED[combiner].items()
        for kind in kinds
        for seed in range(FIRST_SEED + turn * count, FIRST_SEED + (turn + 1) * count)
    ]


def labelled(combiner: str, folders: list[Path], sparse: list[Path]) -> list[Source]:
    """Files of one column teach the series' combiner, and wider ones the groups'."""
    found = []
    for folder in (*folders, *sparse):
        files = accuracy.load(folder, Settings())
        incidents = sum(
            len(incident_spans(file.timelines[0].time, file.timelines[0].label)) for file in files
        )
        weights = FOLDER_WEIGHT / np.sqrt(max(incidents, 100)), SPARSE_CALM if folder in sparse else 1
        found += [
            Source(folder.name, file.source, number, partial(_case, file), weights, file.timelines[0])
            for number, file in enumerate(files)
            if (len(file.points.keys) > 1) == (combiner == "groups")
        ]
    return found


def _case(file) -> Case:
    points, [timeline] = file.points, file.timelines
    long = pd.DataFrame({"time": points.time, "channel": points.index, "value": points.value})
    table = long.pivot_table("value", "time", "channel", aggfunc="first")
    spans = (incident_spans(timeline.time, timeline.label) - MONDAY * SECOND) / SECOND
    learned = (timeline.time[first_judged_row(timeline.label)] - MONDAY * SECOND) / SECOND
    t = (table.index.to_numpy() - MONDAY * SECOND) / SECOND
    return Case(t, table.to_numpy(), learned, [(first, last) for first, _, last in spans], early=len(t))
