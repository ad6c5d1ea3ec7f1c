"""A whole replay: sources in; files, saved state and a summary out."""

import io
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from monitor.backtest.inputs import Playlist, say
from monitor.backtest.operators import Script, ScriptedOperator
from monitor.backtest.outputs import ScoresFile
from monitor.backtest.paging import problem_lines, receiver_lines
from monitor.backtest.replay import BATCH_POINTS, Played, Replay, Stream
from monitor.backtest.summary import Summary
from monitor.config.unmatched import unmatched
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.scores import Result
from monitor.core.series import split_key
from monitor.core.text import printable
from monitor.engine.feedback.guidance import GUIDANCE, Guidance
from monitor.files.opening import created
from monitor.problems.tracker import learned

_STREAMS, _SHAPER = "streams", "shaper"
_lines = msgspec.json.Encoder().encode_lines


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
