"""A whole replay: sources in; files, saved state and a summary out."""

import io
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

from monitor.backtest.operators import Script, ScriptedOperator
from monitor.backtest.outputs import AlertsFile, ScoresFile
from monitor.backtest.paging import problem_lines, receiver_lines
from monitor.backtest.progress import Bar, progress_bar
from monitor.backtest.replay import Replay
from monitor.backtest.streams import SavedStreams
from monitor.backtest.summary import Summary
from monitor.config.unmatched import unmatched
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.series import split_key
from monitor.core.text import printable
from monitor.files.recording import Recording

STANDARD_OUTPUT = Path("-")

Source = Callable[[], Recording]


@dataclass(frozen=True, slots=True)
class Outputs:
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None
    state: Path | None = None
    problems: Path | None = None
    notifications: Path | None = None

    @property
    def files(self) -> list[Path]:
        return list(filter(None, (self.scores, self.alerts, self.report, self.problems, self.notifications)))

    def check_apart_from(self, inputs: Sequence[Path]) -> None:
        taken = {path.resolve() for path in inputs if path != STANDARD_OUTPUT}
        for path in self.files:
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
    summary = Summary()
    faults: list[MonitorError] = []
    with ExitStack() as stack:
        saved = stack.enter_context(SavedStreams(outputs.state)) if outputs.state else None
        replay.streams, replay.silences = (saved.restore(), saved.silences()) if saved else ([], [])
        bar = stack.enter_context(progress_bar(len(sources)))
        recordings = readable(sources, bar, faults)
        # Outputs are opened only once there is input, so that a mistyped name leaves the last run's whole.
        if first := next(recordings, None):
            try:
                _play(replay, chain([first], recordings), outputs, title, summary, faults, bar, script)
            except BrokenPipeError:
                raise  # the reader has seen enough, as `head` does
            except OSError as error:
                target = error.filename or "the results"
                raise MonitorError(f"cannot write {target}: {error.strerror}") from None
            if saved:
                events = [*summary.pages.values(), *summary.resolved.values()]
                saved.save(replay.streams, [event for event in events if _is_the_engines(event, replay)])
    return summary, faults


def _play(
    replay: Replay,
    recordings: Iterator[Recording],
    outputs: Outputs,
    title: str,
    summary: Summary,
    faults: list[MonitorError],
    bar: Bar,
    script: Script | None,
) -> None:
    with ExitStack() as files:
        sinks: list[Summary | ScoresFile | AlertsFile] = [summary]
        if outputs.scores:
            sinks.append(ScoresFile(_create(outputs.scores, files)))
        if outputs.alerts:
            sinks.append(AlertsFile(_create(outputs.alerts, files)))
        report = None
        if outputs.report:
            from monitor.web.report import Report  # slow to import

            report, report_file = Report(title, replay.settings), _create(outputs.report, files)

        for recording in recordings:
            summary.add_recording(recording)
            for count, result in replay.play(recording, ScriptedOperator(script) if script else None):
                for sink in sinks:
                    sink.add(result)
                if report:
                    report.add(result, replay.stream_name)
                bar.advance(count / len(recording.spool))
            if report:
                report.describe(replay.engine.describe, replay.stream_name)
                report.notes += [f"{recording.source}: {note}" for note in recording.notes]
                report.changes |= {change.id: change for change in replay.engine.guidance.changes}

        write = msgspec.json.Encoder().encode_lines
        if outputs.problems:
            _create(outputs.problems, files).write(write(replay.problems()))
        if outputs.notifications:
            _create(outputs.notifications, files).write(write(replay.tellings()))
        for note in script.notes() if script else ():
            bar.say(note)
        if report:
            report.problems += replay.problems()
            page = io.StringIO()
            report.write(page, summary.refused, list(map(str, faults)))
            report_file.write(page.getvalue().encode())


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


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """The file takes its name only once it is whole, so an interrupted run leaves the last one's."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(target)
    except OSError as error:
        error.filename = path if error.filename == str(partial) else error.filename
        raise
    finally:
        partial.unlink(missing_ok=True)


def _create(path: Path, files: ExitStack) -> BinaryIO:
    if path != STANDARD_OUTPUT:
        is_device = path.exists() and not path.is_file()
        return files.enter_context(path.open("wb") if is_device else _replacing(path))
    files.callback(sys.stdout.buffer.flush)
    return sys.stdout.buffer
