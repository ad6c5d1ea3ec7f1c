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
from benchmarks.training.kinds import everyday, groups, moderate, odd, operations, varied
from benchmarks.training.network import Trust
from benchmarks.training.teacher import taught
from benchmarks.training.variants import regrouped, reshaped
from monitor.backtest.accuracy import first_judged_row, incident_spans
from monitor.config.settings import Settings
from monitor.core.clock import SECOND
from monitor.files.recording import Timeline

_SITUATIONS = [kind for kind in situations.KINDS.values() if kind not in plain.KINDS]
GENERATED = {
    "series": {
        "plain": (plain.KINDS, 24, 5.0, Trust.CERTAIN),
        "situations": (_SITUATIONS, 12, 3.0, Trust.CERTAIN),
        "odd": (varied.KINDS + odd.KINDS, 3, 2.0, Trust.LIKELY),
        "ordinary": (moderate.KINDS + operations.KINDS + everyday.KINDS, 5, 3.0, Trust.LIKELY),
    },
    "groups": {"groups": (groups.KINDS, 30, 3.0, Trust.CERTAIN)},
}
"""For each combiner, sets of kinds with their cases a kind, their weight, and how sure their labels are."""
FOLDER_WEIGHT = {"series": 1400, "groups": 400}
"""A folder counts by this and the root of its incidents."""
SPARSE_CALM = 0.12
"""Where labels leave out many anomalies, calm counts for so little."""
TAUGHT_WEIGHT, TAUGHT_PAGES = 8.0, 8
"""A taught series counts by the first, and for less if it pages more often than the second."""
VARIANTS = 4
FIRST_SEED = 1000
"""Lower seeds are left for tests and figures."""


@dataclass(frozen=True)
class Source:
    family: str
    name: str
    number: int
    """The seed, or the place in its folder of the file that it comes from."""
    make: Callable[[], Case]
    weight: float
    trust: Trust = Trust.REAL
    calm: float = 1.0
    """A factor for the weight of its calm stretches."""
    timeline: Timeline | None = None
    """The labels, if it is a file."""
    scores: np.ndarray | None = None
    """The teacher's, if it has no labels."""

    @property
    def aftermath(self) -> float:
        """For so long past a missed incident's deadline, it is not known whether the incident goes on."""
        return 0 if self.trust == Trust.REAL else 12 * HOUR


def drawn(kind: Callable, seed: int) -> Case:
    return kind(np.random.default_rng([zlib.crc32(kind.__name__.encode()), seed]))


def generated(combiner: str, turn: int) -> list[Source]:
    """Each turn draws other cases."""
    return [
        Source(family, kind.__name__, seed, partial(drawn, kind, seed), weight, trust)
        for family, (kinds, count, weight, trust) in GENERATED[combiner].items()
        for kind in kinds
        for seed in range(FIRST_SEED + turn * count, FIRST_SEED + (turn + 1) * count)
    ]


def real(combiner: str, folders: list[Path], sparse: list[Path]) -> list[Source]:
    """Files of one column teach the series' combiner with their labels, and wider ones the groups'."""
    labelled, every = [], []
    for folder in (*folders, *sparse):
        files = accuracy.load(folder, Settings())
        cases = [_case(file) for file in files]
        weight = FOLDER_WEIGHT[combiner] / np.sqrt(max(sum(len(case.incidents) for case in cases), 100))
        calm = SPARSE_CALM if folder in sparse else 1.0
        for number, (file, case) in enumerate(zip(files, cases, strict=True)):
            make = partial(_same, case)
            every.append(
                Source(folder.name, folder.name, number, make, weight, Trust.REAL, calm, *file.timelines)
            )
            labelled += every[-1:] * ((case.value.shape[1] > 1) == (combiner == "groups"))
    return labelled + (_taught(every) if combiner == "series" else _regrouped(labelled))


def _taught(files: list[Source]) -> list[Source]:
    """Variants of every column of the files. Labels are few, so an earlier detector's scores stand in."""
    rng, origins, series = np.random.default_rng(0), [], []
    for source in files:
        case = source.make()
        for column in case.value.T:
            for number in range(
                2 * (VARIANTS if len(case.value.T) == 1 else 1) * (len(np.unique(column)) > 2)
            ):
                origins.append(source)
                series.append(reshaped(rng, column, int(np.median(np.diff(case.t))), number % 2))
    found, answers = [], taught([(MONDAY + t, values) for t, values in series]) if series else []
    for source, (t, values), scores in zip(origins, series, answers, strict=True):
        pages = np.flatnonzero(scores > 1)
        case = Case(t, values, 0, [(t[max(page - 5, 0)], t[min(page + 5, len(t) - 1)]) for page in pages])
        weight = TAUGHT_WEIGHT / max(len(pages) / TAUGHT_PAGES, 1) ** 0.5
        found.append(
            Source("taught", source.name, source.number, partial(_same, case), weight, scores=scores)
        )
    return found


def _regrouped(files: list[Source]) -> list[Source]:
    found, rng = [], np.random.default_rng(0)
    for source in files * (VARIANTS // 2):
        other = rng.choice([each for each in files if each.family == source.family and each is not source])
        case = regrouped(rng, source.make(), other.make())
        found.append(Source("regrouped", source.name, source.number, partial(_same, case), source.weight / 2))
    return found


def _same(case: Case) -> Case:
    return case


def _case(file) -> Case:
    points, [timeline] = file.points, file.timelines
    long = pd.DataFrame({"time": points.time, "channel": points.index, "value": points.value})
    table = long.pivot_table("value", "time", "channel", aggfunc="first")
    spans = (incident_spans(timeline.time, timeline.label) - MONDAY * SECOND) / SECOND
    learned = (timeline.time[first_judged_row(timeline.label)] - MONDAY * SECOND) / SECOND
    t = (table.index.to_numpy() - MONDAY * SECOND) / SECOND
    return Case(t, table.to_numpy(), learned, [(first, last) for first, _, last in spans], early=len(t))
