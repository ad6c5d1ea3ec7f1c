"""A replay's problems, and what its receivers would have got."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from monitor.backtest.summary import columns, counted, minute, rough_duration
from monitor.config.alerts import Slack
from monitor.config.settings import Settings
from monitor.config.types import Secret
from monitor.core.clock import DAY, NEVER, WEEK, from_datetime
from monitor.core.delivery import Silence
from monitor.core.events import SEVERITIES, Event
from monitor.core.problems import Problem, Telling
from monitor.core.scores import Result
from monitor.core.sightings import Sighting, Sightings
from monitor.problems import Tracker

_SHOWN = 10


class Paging:
    """Follows one stream. With `silences`, even none, it also works out what the receivers would get.

    The streams of a replay share `taken`, the ids of their problems.
    """

    def __init__(
        self, settings: Settings, blobs: Mapping[str, bytes], taken: set[str], silences: list[Silence] | None
    ) -> None:
        self.blobs, self._taken = dict(blobs), taken
        self._tracker = Tracker(settings, blobs, taken)
        self._resolved: dict[str, Problem] = {}
        self._simulation = None
        if silences is not None and settings.alerts.all_receivers():
            from monitor.notify.simulation import Simulation  # slow to import

            self._simulation = Simulation(settings, self._tracker, silences)

    def begin(self, live: list[Sighting]) -> None:
        self._tracker.feed([Sightings(live, NEVER)])

    def follow(self, result: Result) -> Result:
        """Give a result's events their problems. Those of its last moment come with the next result."""
        faults = [replace(event, problem=event.id) for event in result.events if event.kind == "pipeline"]
        alerts = [event for event in result.events if event.kind != "pipeline"]
        self._tracker.feed([*alerts, Sightings(result.sightings, result.clock - 1)])
        result.events = self._advance(hurry=False)
        if faults:
            result.events = sorted(result.events + faults, key=lambda event: (event.at, event.series))
        return result

    def finish(self, clock: int) -> Result:
        self._tracker.feed([Sightings([], clock)])
        result = Result(events=self._advance(hurry=True))
        if self._simulation:
            self._simulation.finish(clock)
        changed = self.blobs | self._tracker.changes()
        self.blobs = {name: blob for name, blob in changed.items() if blob}
        self._taken.update(id for problem in self.problems() for id in (problem.id, *problem.merged))
        return result

    def problems(self) -> list[Problem]:
        register = self._tracker.register
        resolved = [register.whole(id) or problem for id, problem in self._resolved.items()]
        return resolved + list(filter(None, map(register.whole, register.open)))

    def counts(self) -> Mapping[str, Counter[str]]:
        return self._simulation.counts if self._simulation else {}

    def tellings(self) -> list[Telling]:
        return self._simulation.tellings if self._simulation else []

    def _advance(self, hurry: bool) -> list[Event]:
        events, simulation = [], self._simulation
        for update in self._tracker.advance(hurry, simulation.run_until if simulation else None):
            events += update.events
            self._resolved |= {problem.id: problem for problem, _ in update.resolved}
            if simulation:
                simulation.apply(update)
        return events


def with_a_chat(settings: Settings) -> Settings:
    """If there is no receiver, with a chat at its defaults but for the hourly cap. It is never called."""
    if settings.alerts.all_receivers():
        return settings
    chat = Slack(name="chat", url=Secret("https://chat.invalid/"), hourly_cap=None)
    return replace(settings, alerts=replace(settings.alerts, receivers=(chat,)))


def problem_lines(problems: Sequence[Problem]) -> list[str]:
    if not problems:
        return []
    severities = Counter(problem.severity for problem in problems)
    split = ", ".join(f"{severities[each]:,} {each}" for each in reversed(SEVERITIES) if severities[each])
    lines = [f"By cause, that is {counted(len(problems), 'problem')}: {split}."]
    shared = [problem for problem in problems if problem.size > 1]
    worst = sorted(shared, key=lambda each: (-SEVERITIES.index(each.severity), -each.size))[:_SHOWN]
    rows = [("Began (UTC)", "Lasted", "Severity", "Problem")]
    for problem in sorted(worst, key=lambda each: each.starts_at):
        start = from_datetime(problem.starts_at)
        lasted = rough_duration(from_datetime(problem.ends_at) - start) if problem.ends_at else "open"
        rows.append((minute(start), lasted, problem.severity, problem.title))
    lines += columns(rows, "<><<") if shared else []
    if len(shared) > _SHOWN:
        lines.append(f"These are the {_SHOWN} most severe of several series; --problems writes all.")
    return lines


def receiver_lines(settings: Settings, pagings: Iterable[Paging], duration: int) -> list[str]:
    """A table of what each receiver would have got, and the same as a rate."""
    receivers, counts = settings.alerts.all_receivers(), [paging.counts() for paging in pagings]
    if not receivers or not duration:
        return []
    rows = [["Receiver", "Problems", "A week", "Notifications", "A week", "In digests"]]
    for receiver in receivers:
        total = sum((each.get(receiver.label, Counter()) for each in counts), Counter[str]())
        cells = [receiver.label]
        for count in total["problems"], total["notifications"]:
            cells += f"{count:,}", f"{count * WEEK / duration:,.1f}"
        rows.append([*cells, f"{total['digested']:,}" if receiver.weekly_budget else "-"])
    short = [f"The weekly figures rest on only {rough_duration(duration)} of data."] * (duration < 2 * DAY)
    return columns(rows, "<>>>>>") + short
