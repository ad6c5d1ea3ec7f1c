"""Replaying labelled history at one or more sensitivities, and reporting how the pages fared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np

from monitor.backtest.accuracy import Tally, judge
from monitor.backtest.operators import LabelOperator
from monitor.backtest.replay import Replay
from monitor.backtest.summary import Summary, columns, counted, minute, rough_duration
from monitor.config.settings import Settings
from monitor.core.clock import SECOND, from_datetime
from monitor.core.series import series_key
from monitor.files.recording import Recording, Timeline

SWEEP = (0.5, 0.7, 1.0, 1.4, 2.0)
"""Multiples of the configured sensitivity."""

_SHOWN = 10


class Trial:
    """All recordings under one configuration."""

    def __init__(self, settings: Settings, joint: bool = False, feedback: bool = False) -> None:
        self.sensitivity = settings.sensitivity
        self.summary = Summary()
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        """By series, or by file where several series share the labels."""
        self.unjudged = 0
        """Pages on series that have no labels."""
        self._feedback = feedback
        self._replay = Replay(settings, joint)

    @property
    def total(self) -> Tally:
        return sum(self.tallies.values(), Tally())

    def play(self, recording: Recording) -> Iterator[float]:
        """Replay and judge a recording. Yields each batch's share of it as it is done."""
        paged: dict[str, list[int]] = defaultdict(list)
        self.summary.add_recording(recording)
        self._replay.set_apart(recording)
        timelines = recording.timelines
        if self._replay.joint and timelines:
            timelines = [_merged(timelines, series_key(recording.stem))]
        operator = LabelOperator(timelines) if self._feedback else None
        for share, result in self._replay.play(recording, operator):
            self.summary.add(result)
            for event in result.events:
                if event.status == "firing" and event.kind == "anomaly":
                    paged[event.series].append(from_datetime(event.at))
            yield share

        for timeline in timelines:
            keys = list(paged) if len(timelines) == 1 else timeline.keys
            times = np.array([time for key in keys for time in paged.pop(key, ())], np.int64)
            alone = len(timeline.keys) == 1 and not self._replay.joint
            name = timeline.keys[0] if alone else recording.source
            self.tallies[name] += judge(timeline.time, timeline.label, times)
        self.unjudged += sum(map(len, paged.values()))

    def figures(self) -> dict[str, Any]:
        figures = {
            "sensitivity": self.sensitivity,
            "pages": len(self.summary.pages),
            "pages_per_week": self.summary.pages_per_week,
            "noisiest": dict(self.summary.noisiest()),
        }
        if not self.tallies:
            return figures
        total = self.total
        return figures | {
            "incidents": total.incidents,
            "hits": total.hits,
            "false_pages": total.false_pages,
            "median_delay_rows": median(total.delay_rows) if total.hits else None,
            "median_delay_seconds": median(total.delays) / SECOND if total.hits else None,
            "f1": total.f1,
            "nab": total.nab,
        }


def _merged(timelines: list[Timeline], key: str) -> Timeline:
    """One label for each instant: an incident if any series has one."""
    if len(timelines) == 1:  # its rows stay as they are, even where a time is repeated
        return Timeline([key], timelines[0].time, timelines[0].label)
    time, row = np.unique(np.concatenate([timeline.time for timeline in timelines]), return_inverse=True)
    label = np.full(len(time), -1, np.int8)
    np.maximum.at(label, row, np.concatenate([timeline.label for timeline in timelines]))
    return Timeline([key], time, label)


def report_lines(trials: Sequence[Trial], usual: float) -> list[str]:
    """A row for each trial, then the details of the one nearest to the `usual` sensitivity."""
    main = min(trials, key=lambda trial: abs(trial.sensitivity - usual))
    lines = main.summary.input_lines()
    if not main.tallies:
        lines.append("There is no `label` column of 0 and 1, so pages are counted and not judged.")
    elif main.unjudged:
        lines.append(f"{counted(main.unjudged, 'page')} on series without labels are not judged.")
    lines += ["", *_sweep_lines(trials)]
    if len(trials) > 1 and main.total.incidents:
        best = max(trials, key=lambda trial: (trial.total.f1, -abs(trial.sensitivity - usual)))
        lines.append(f"F1 is highest at --sensitivity {best.sensitivity:g}.")
    if details := _worst_lines(main) if main.tallies else main.summary.noisiest_lines():
        lines += ["", f"At sensitivity {main.sensitivity:g}:", *details]
    return lines


def _sweep_lines(trials: Sequence[Trial]) -> list[str]:
    rows = [["Sensitivity", "Pages", "Pages a week"]]
    if trials[0].tallies:
        rows[0] += ["Incidents", "Hits", "False pages", "Median delay", "F1", "NAB"]
    for trial in trials:
        summary, total = trial.summary, trial.total
        rows.append([f"{trial.sensitivity:g}", f"{len(summary.pages):,}", f"{summary.pages_per_week:,.1f}"])
        if trial.tallies:
            rows[-1] += [f"{count:,}" for count in (total.incidents, total.hits, total.false_pages)]
            rows[-1].append(rough_duration(median(total.delays)) if total.hits else "-")
            rows[-1].append("-" if total.f1 is None else f"{total.f1:.3f}")
            rows[-1].append("-" if total.nab is None else f"{total.nab:.1f}")
    return columns(rows, ">" * len(rows[0]))


def _worst_lines(trial: Trial) -> list[str]:
    wrong = [(name, tally) for name, tally in trial.tallies.items() if tally.false_pages or tally.missed]
    wrong.sort(key=lambda item: -item[1].false_pages - len(item[1].missed))
    rows = [
        (f"{t.false_pages:,}", f"{len(t.missed):,}", minute(t.missed[0]) if t.missed else "", name)
        for name, t in wrong[:_SHOWN]
    ]
    header = ("False pages", "Missed", "First missed (UTC)", "Series with the most mistakes")
    return columns([header, *rows], ">><<") if rows else []
