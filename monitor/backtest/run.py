"""A whole replay: sources in, files and a summary out."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from monitor.backtest.outputs import AlertsFile, ScoresFile
from monitor.backtest.progress import Bar, progress_bar
from monitor.backtest.replay import Replay
from monitor.backtest.summary import Summary
from monitor.core.errors import MonitorError
from monitor.sources.recording import Recording

STANDARD_OUTPUT = Path("-")

Source = Callable[[], Recording]


@dataclass(frozen=True, slots=True)
class Outputs:
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.scores, self.alerts, self.report) if path]

    def check_apart_from(self, inputs: Sequence[Path]) -> None:
        taken = {path.resolve() for path in inputs if path != STANDARD_OUTPUT}
        for path in self.paths:
            if path.resolve() in taken:
                raise MonitorError(f"{path} is given twice; each output needs a file of its own")
            taken.add(path.resolve())


def readable(sources: Sequence[Source], bar: Bar, faults: list[MonitorError]) -> Iterator[Recording]:
    """The sources' recordings. One that cannot be read is put in `faults` and does not stop the others."""
    for source in sources:
        bar.describe("Reading")
        try:
            recording = source()
        except MonitorError as fault:
            faults.append(fault)
            bar.advance(1)
            continue
        bar.describe(recording.source)
        yield recording
        for note in recording.notes:
            bar.say(f"{recording.source}: {note}")


def run_replay(
    replay: Replay, sources: Sequence[Source], outputs: Outputs
) -> tuple[Summary, list[MonitorError]]:
    summary = Summary()
    faults: list[MonitorError] = []
    sinks: list[Summary | ScoresFile | AlertsFile] = []
    try:
        with ExitStack() as files, progress_bar(len(sources)) as bar:
            for recording in readable(sources, bar, faults):
                if not sinks:  # opened this late so that a mistyped input leaves the last run's files whole
                    sinks.append(summary)
                    if outputs.scores:
                        sinks.append(ScoresFile(_create(outputs.scores, files)))
                    if outputs.alerts:
                        sinks.append(AlertsFile(_create(outputs.alerts, files)))
                summary.add_recording(recording)
                for count, result in replay.play(recording):
                    for sink in sinks:
                        sink.add(result)
                    bar.advance(count / len(recording.points))
    except BrokenPipeError:
        raise  # the reader has seen enough, as `head` does
    except OSError as error:
        raise MonitorError(f"cannot write {error.filename or 'the results'}: {error.strerror}") from None
    return summary, faults


def _create(path: Path, files: ExitStack) -> BinaryIO:
    return sys.stdout.buffer if path == STANDARD_OUTPUT else files.enter_context(path.open("wb"))
