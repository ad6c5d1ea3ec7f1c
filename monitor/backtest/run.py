"""A whole replay: sources in; files, saved state and a summary out."""

import io
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.backtest.inputs import Playlist, say
from monitor.backtest.operators import Script, ScriptedOperator
from monitor.backtest.paging import problem_lines, receiver_lines
from monitor.backtest.replay import BATCH_POINTS, Played, Replay, Stream
from monitor.backtest.summary import Summary
from monitor.config.unmatched import unmatched
from monitor.core.clock import SECOND
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.scores import Result, State
from monitor.core.series import split_key
from monitor.core.text import printable, quoted, safe_text
from monitor.engine.feedback.guidance import GUIDANCE, Guidance
from monitor.files.opening import created
from monitor.problems.tracker import learned

_STREAMS, _SHAPER = "streams", "shaper"
_lines = msgspec.json.Encoder().encode_lines
_MEASURES = ("value", "expected", "lower", "upper")
_SCORES = ("lof", "iforest", "score")
_SCORE_DECIMALS = 7
"""Enough to tell the first float32 above 1 from 1."""
_ROWS_AT_ONCE = 1 << 12
_STATES = np.array([state.label.encode() for state in State], object)


def run_replay(
    replay: Replay, playlist: Playlist, outputs: Mapping[str, Path], state: Path | None, script: Script | None
) -> list[str]:
    """`outputs` are by the names of their options. Gives the summary, unless nothing could be read."""
    summary, replay.silences, report = Summary(), [], None
    replay.scores = "scores" in outputs or "report" in outputs
    with ExitStack() as stack:
        if state:
            stack.enter_context(_resumed(state, replay, summary))
        stack.enter_context(playlist.shown())
        stack.callback(replay.close)
        recordings = iter(playlist)
        # Outputs are opened only once there is input, so that a mistyped name leaves the last run's whole.
        if not (first := next(recordings, None)):
            return []
        files = {name: stack.enter_context(created(path)) for name, path in outputs.items()}
        sinks: list[Callable[[Result], object]] = [summary.add]
        if "scores" in files:
            sinks.append(ScoresFile(files["scores"]).add)
        if "alerts" in files:
            sinks.append(lambda result: files["alerts"].write(_lines(result.events)))
        if "report" in files:
            from monitor.web.report import Report  # slow to import

            report = Report(playlist.title, replay.settings)
            sinks.append(lambda result: report.add(result, replay.stream_name))

        for recording in chain([first], recordings):
            summary.add_recording(recording)
            _deliver(replay.play(recording, ScriptedOperator(script) if script else None), sinks, playlist)
            if report:
                for batch in recording.batches(BATCH_POINTS) if replay.joint else ():
                    report.add_channels(batch, replay.stream_name)
                report.problems = replay.problems()
                report.describe(replay.engine.describe, replay.stream_name)
                report.notes += [f"{recording.source}: {note}" for note in recording.notes]
                report.changes |= {change.id: change for change in replay.engine.guidance.changes}
        _deliver(replay.rest(), sinks, playlist)

        for name, records in (("problems", replay.problems), ("notifications", replay.tellings)):
            if name in files:
                files[name].write(_lines(records()))
        for note in script.notes() if script else ():
            say(note)
        if report:
            report.write(page := io.StringIO(), summary.refused, list(map(str, playlist.faults)))
            files["report"].write(page.getvalue().encode())
    return summary.lines() + _closing_lines(replay, summary)


def _deliver(played: Iterator[Played], sinks: list[Callable[[Result], object]], playlist: Playlist) -> None:
    try:
        for share, result in played:
            for sink in sinks:
                sink(result)
            playlist.update(advance=share)
    except BrokenExecutor:
        raise MonitorError("a worker process has died, perhaps for lack of memory") from None


def _closing_lines(replay: Replay, summary: Summary) -> list[str]:
    """The problems, what each receiver would have got, and the matchers that selected nothing."""
    series = [split_key(key) for key in summary.series.union(*(stream.keys for stream in replay.streams))]
    idle = unmatched(replay.settings, series, replay.silences or ())
    parts = (
        problem_lines(replay.problems()),
        receiver_lines(replay.settings, replay.pagings.values(), summary.duration),
        [printable(f"Note: {who}: {why}") for who, why in idle],
    )
    return [line for part in parts if part for line in ("", *part)]


@contextmanager
def _resumed(directory: Path, replay: Replay, summary: Summary) -> Iterator[None]:
    """Go on from the streams that are saved there. If the block plays anything, they are saved again.

    A daemon that starts there takes all the units, and the last stream's shaper.
    """
    from monitor.store.saved import SavedState  # slow to import

    with SavedState(directory) as saved:
        replay.streams, replay.silences = _restored(saved.units(), saved.note), saved.silences()
        units: dict[str, Any] = {unit: None for each in replay.streams for unit in each.units}
        yield
        if not summary.spans:
            return
        streams, guidance = replay.streams, Guidance()
        for stream in streams:
            units |= stream.units
            if GUIDANCE in stream.units:
                guidance.load(bytes(stream.units[GUIDANCE]))
                units[GUIDANCE] = guidance.dump()
        outlines = [msgspec.structs.replace(s, units=dict.fromkeys(s.units, b"")) for s in streams]
        notes = {_STREAMS: msgspec.msgpack.encode(outlines), _SHAPER: streams[-1].shaper or b""}
        events = [*summary.pages.values(), *summary.resolved.values()]
        saved.save(units, notes, [event for event in events if _is_the_engines(event, replay)])
        saved.hand_over(learned(streams[-1].problems))


def _restored(units: dict[str, Any], notes: Callable[[str], bytes | None]) -> list[Stream]:
    note = notes(_STREAMS)
    if not (note or units):
        return []
    streams = msgspec.msgpack.decode(note, type=list[Stream]) if note else [Stream()]
    shared = {GUIDANCE: units.pop(GUIDANCE)} if GUIDANCE in units else {}
    for stream in streams[:-1]:
        stream.units = shared | {unit: units.pop(unit) for unit in stream.units if unit in units}
    streams[-1].units = shared | units  # with what a daemon added
    streams[-1].shaper = notes(_SHAPER)
    return streams


def _is_the_engines(event: Event, replay: Replay) -> bool:
    """A daemon's scorer would end any other open alert as lost."""
    if event.kind == "no_data":
        return bool(replay.settings.policies.of(event.name, event.labels).no_data)
    return event.kind != "pipeline"


class ScoresFile:
    """One CSV row for each scored point."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.write(",".join(("timestamp", "series", *_MEASURES, *_SCORES, "state")).encode() + b"\n")

    def add(self, result: Result) -> None:
        series = np.array([cell.encode() for cell in quoted(list(map(safe_text, result.keys)))], object)
        for start in range(0, len(result.rows), _ROWS_AT_ONCE):
            rows = result.rows[start : start + _ROWS_AT_ONCE]
            numbers = [rows[name].copy() for name in _MEASURES]
            numbers += [rows[name].astype(np.float64).round(_SCORE_DECIMALS) for name in _SCORES]
            columns = (
                _times(rows["time"]),
                series[rows["series"]].tolist(),
                _numbers(numbers),
                _STATES[rows["state"]].tolist(),
            )
            self._file.write(b"\n".join(map(b",".join, zip(*columns, strict=True))) + b"\n")


def _times(time: NDArray[np.int64]) -> list[bytes]:
    """RFC 3339, with a fraction only where there is one."""
    fresh = np.diff(time, prepend=time[0] - 1) != 0
    moments = time[fresh].astype("datetime64[ms]")
    text = np.strings.add(moments.astype("datetime64[s]").astype("S19"), b"Z").astype(object)
    exact = time[fresh] % SECOND != 0
    text[exact] = np.strings.add(moments[exact].astype("S23"), b"Z")
    return text[np.cumsum(fresh) - 1].tolist()


def _numbers(columns: list[NDArray[np.float64]]) -> list[bytes]:
    """Each row's cells, joined. The JSON encoder prints floats exactly, and ten times as fast as Python."""
    lines = msgspec.json.Encoder().encode_lines(zip(*(column.data for column in columns), strict=True))
    return lines.translate(None, b"[]null")[:-1].split(b"\n")
