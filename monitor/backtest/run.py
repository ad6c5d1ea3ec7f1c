"""A whole replay: sources in; files, saved state and a summary out."""

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from monitor.backtest.operators import Script, ScriptedOperator
from monitor.backtest.outputs import AlertsFile, ScoresFile
from monitor.backtest.paging import problem_lines, receiver_lines
from monitor.backtest.progress import Bar, progress_bar
from monitor.backtest.replay import BATCH_POINTS, Played, Replay
from monitor.backtest.streams import SavedStreams
from monitor.backtest.summary import Summary
from monitor.config.unmatched import unmatched
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.scores import Result
from monitor.core.series import split_key
from monitor.core.text import printable
from monitor.files.recording import Recording
from monitor.files.writing import STANDARD_OUTPUT, created

if TYPE_CHECKING:
    from monitor.web.report import Report

Source = Callable[[], Recording]
_ROW_FILES: dict[str, type[ScoresFile | AlertsFile]] = {"scores": ScoresFile, "alerts": AlertsFile}


@dataclass(frozen=True, slots=True)
class Outputs:
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None
    state: Path | None = None
    problems: Path | None = None
    notifications: Path | None = None

    @property
    def files(self) -> dict[str, Path]:
        return {name: path for name, path in asdict(self).items() if path and name != "state"}

    def check_apart_from(self, inputs: Sequence[Path]) -> None:
        taken = {path.resolve() for path in inputs if path != STANDARD_OUTPUT}
        for path in self.files.values():
            if path.resolve() in taken and not path.is_char_device():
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
    replay: Replay, sources: Sequence[Source], outputs: Outputs, title: str, script: Script | None = None
) -> tuple[Summary, list[MonitorError]]:
    summary, faults = Summary(), list[MonitorError]()
    with ExitStack() as stack:
        saved = stack.enter_context(SavedStreams(outputs.state)) if outputs.state else None
        replay.streams, replay.silences = (saved.restore(), saved.silences()) if saved else ([], [])
        bar = stack.enter_context(progress_bar(len(sources)))
        stack.callback(replay.close)
        recordings = readable(sources, bar, faults)
        # Outputs are opened only once there is input, so that a mistyped name leaves the last run's whole.
        if not (first := next(recordings, None)):
            return summary, faults
        with ExitStack() as writing:
            files = {name: writing.enter_context(created(path)) for name, path in outputs.files.items()}
            report = _report(title, replay) if outputs.report else None
            sinks: list[Callable[[Result], None]] = [summary.add]
            sinks += [kind(files[name]).add for name, kind in _ROW_FILES.items() if name in files]
            sinks += [lambda result: report.add(result, replay.stream_name)] if report else []

            for recording in chain([first], recordings):
                summary.add_recording(recording)
                _deliver(replay.play(recording, ScriptedOperator(script) if script else None), sinks, bar)
                if report:
                    for batch in recording.batches(BATCH_POINTS) if replay.joint else ():
                        report.add_channels(batch, replay.stream_name)
                    report.problems = replay.problems()
                    report.describe(replay.engine.describe, replay.stream_name)
                    report.notes += [f"{recording.source}: {note}" for note in recording.notes]
                    report.changes |= {change.id: change for change in replay.engine.guidance.changes}
            _deliver(replay.rest(), sinks, bar)

            for name, lines in (("problems", replay.problems), ("notifications", replay.tellings)):
                if name in files:
                    files[name].write(msgspec.json.Encoder().encode_lines(lines()))
            for note in script.notes() if script else ():
                bar.say(note)
            if report:
                report.write(page := io.StringIO(), summary.refused, list(map(str, faults)))
                files["report"].write(page.getvalue().encode())
        if saved:
            events = [*summary.pages.values(), *summary.resolved.values()]
            saved.save(replay.streams, [event for event in events if _is_the_engines(event, replay)])
    return summary, faults


def _report(title: str, replay: Replay) -> "Report":
    from monitor.web.report import Report  # slow to import

    return Report(title, replay.settings)


def _deliver(played: Iterator[Played], sinks: list[Callable[[Result], None]], bar: Bar) -> None:
    try:
        for share, result in played:
            for sink in sinks:
                sink(result)
            bar.advance(share)
    except BrokenExecutor:
        raise MonitorError("a worker process has died, perhaps for lack of memory") from None


def closing_lines(replay: Replay, summary: Summary) -> list[str]:
    """The problems, what each receiver would have got, and the matchers that selected nothing."""
    series = [split_key(key) for key in summary.series.union(*(stream.keys for stream in replay.streams))]
    receivers = receiver_lines(replay.settings, replay.pagings.values(), summary.duration)
    idle = [
        printable(f"Note: {who}: {why}")
        for who, why in unmatched(replay.settings, series, replay.silences or ())
    ]
    return problem_lines(replay.problems()) + [
        line for part in (receivers, idle) if part for line in ("", *part)
    ]


def _is_the_engines(event: Event, replay: Replay) -> bool:
    """A daemon's scorer would end any other open alert as lost."""
    return event.kind != "no_data" or bool(replay.settings.policies.of(event.name, event.labels).no_data)
