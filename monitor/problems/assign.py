"""Giving each new alert its problem."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from datetime import datetime
from math import exp

import msgspec

from monitor.config.policies import chosen_presets, read_preset
from monitor.config.settings import Settings
from monitor.core.clock import DAY, HOUR, NEVER, SECOND, from_datetime
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.core.memo import Memo
from monitor.core.series import split_key
from monitor.problems.census import Census
from monitor.problems.grouping import FILLS, LONG_WINDOW, STOPPED, WINDOW, Cluster, Grouping, Symptom
from monitor.problems.labels import Label, described, host_of
from monitor.problems.records import Alert, Header, OpenProblem, Update, symptom_of
from monitor.problems.register import Register
from monitor.problems.tables import Table

_MEMORY = HOUR
"""Of the rate at which problems occur."""
_RUN_GAP = 90 * SECOND
_MEMO_BYTES = 1 << 20
_MOST_RELATED = 200


class _Move(msgspec.Struct, array_like=True, gc=False):
    """A run of notable scores of a series that has no alert."""

    first: int
    last: int
    peak: float
    again: bool = False
    """It follows another run closely. At a step of minutes, each point is a run of its own."""

    @property
    def is_real(self) -> bool:
        """One point a little under the threshold is only noise. One that a rule holds back scores 1."""
        return self.peak >= 1 or self.again or self.last > self.first


class _Counts(msgspec.Struct):
    alerts: int = 0
    problems: int = 0
    lately: float = 0.0
    """The times at which problems ended, each counted for less as it gets older."""
    at: int = NEVER

    def age(self, now: int) -> None:
        self.lately *= exp(min(0, self.at - now) / _MEMORY)
        self.at = now


class Assigner:
    def __init__(
        self,
        settings: Settings,
        register: Register,
        census: Census,
        blobs: Mapping[str, bytes],
        taken: Set[str],
    ) -> None:
        self._register, self._census, self._taken = register, census, taken
        self.moves = Table("moves", _Move, blobs)
        self.rates = Table("counts", _Counts, blobs, 1)
        self._counts = self.rates.setdefault("", _Counts())
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        self._policies = settings.policies
        presets = map(read_preset, chosen_presets(settings.presets))
        rules = [*settings.rules, *(rule for preset in presets for rule in preset.rules)]
        matchers = [each for rule in rules if rule.severity == "warning" for each in rule.match.alternatives]
        self._may_set_warning = Memo[str, bool](
            lambda name: any(_allows(each, name) for each in matchers), _MEMO_BYTES
        )

    def moved(self, key: str, time: int, score: float, step: int) -> None:
        move = self.moves.get(key)
        if move is None or time - move.last > max(_RUN_GAP, step):
            move = _Move(time, time, score, move is not None and time - move.last <= WINDOW)
        move.last, move.peak = time, max(move.peak, score)
        self.moves.put(key, move)

    def relate(self, keys: list[str], now: int, step: int) -> None:
        """Name series that have moved, and still have no alert, in the young problems near them."""
        if moves := {key: move for key in keys if (move := self.moves.get(key)) and move.is_real}:
            young = [p for p in self._register.open.values() if now - p.header.joined_at <= max(WINDOW, step)]
            self._relate(young, moves)

    def ended(self, now: int) -> None:
        """Problems are counted when they end, since the parts of a large one open apart and then merge."""
        self._counts.age(now)
        self._counts.lately += 1
        self.rates.dirty.add("")

    def tidy(self, now: int, step: int) -> None:
        for key in [key for key, move in self.moves.items() if now - move.last > 2 * max(WINDOW, step)]:
            self.moves.drop(key)

    def assign(self, events: list[Event], vanished: set[str], step: int, update: Update) -> None:
        """`vanished` are the series among them whose stop is part of an outage."""
        if not events:
            return
        register, now, counts = self._register, update.time, self._counts
        counts.age(now)
        grouping = Grouping(self._census, counts.lately * WINDOW / _MEMORY, step)
        filled: dict[Symptom, list[OpenProblem]] = defaultdict(list)
        broad = [p for p in register.open.values() if len(p.alerts) >= FILLS and _takes_more(p, now, step)]
        for each in sorted(broad, key=self._width) if len(broad) > 1 else broad:
            pouring = now - each.header.joined_at <= SECOND
            for symptom in grouping.filled(each.header.scope, each.symptoms, pouring):
                filled[symptom].append(each)
        joining: dict[OpenProblem, list[Cluster]] = defaultdict(list)
        clusters, starts = [], dict[datetime, int]()
        for event in events:
            metric, labels = described(event.name, event.labels)
            if (start := starts.get(event.starts_at)) is None:
                start = starts[event.starts_at] = from_datetime(event.starts_at)
            alert = self._alert(event, metric, start)
            cluster = Cluster(alert, labels, {alert.symptom: 1}, start, start, True)
            if event.problem:
                joining[register.find(event.problem) or self._open(event.problem, labels, update)].append(
                    cluster
                )
            elif problem := self._obvious(alert, labels, filled, now):
                joining[problem].append(cluster)
            else:
                clusters.append(cluster)
        for problem, found in joining.items():
            scope = problem.header.scope.intersection(*(cluster.scope for cluster in found))
            self._add(problem, [cluster.items[0] for cluster in found], scope, vanished, update)
        if clusters or any(_has_grown(len(problem.alerts), len(found)) for problem, found in joining.items()):
            clusters += [
                _cluster_of(p, p in joining) for p in register.open.values() if _takes_more(p, now, step)
            ]
            ids = register.new_ids(now, self._taken)
            for cluster in sorted(grouping.group(clusters), key=lambda cluster: -cluster.size):
                self._place(cluster, ids, vanished, update)
        for problem in [problem for problem in register.open.values() if problem.header.awaited]:
            self._follow_into_silence(problem, update)
        self.rates.dirty.add("")

    def _width(self, problem: OpenProblem) -> int:
        return min(map(self._census.count, problem.header.scope), default=len(self._census))

    def _alert(self, event: Event, metric: str, start: int) -> Alert:
        self._counts.alerts += 1
        move = self.moves.drop(event.series)
        ruled = event.severity != "warning"
        if not ruled and self._may_set_warning[event.name]:
            ruled = self._policies.of(event.name, event.labels).severity is not None
        alert = Alert(
            event.id,
            "",
            self._counts.alerts,
            event.kind,
            event.series,
            symptom_of(event, metric),
            event.summary,
            start,
            min(start, move.first) if move and move.is_real and start - move.last <= _RUN_GAP else start,
            self._counts.at,
            event.severity,
            ruled,
            event.peak_score or event.score or 0.0,
        )
        if event.reaches_at:
            alert.reaches_at = from_datetime(event.reaches_at)
        return alert

    def _obvious(
        self, alert: Alert, labels: frozenset[Label], filled: Mapping[Symptom, list[OpenProblem]], now: int
    ) -> OpenProblem | None:
        """The problem that the series is in already, or one that has filled a scope around it."""
        if alert.symptom != STOPPED and (earlier := self._register.latest.get(alert.series)):
            problem = self._register.of(earlier)
            if earlier.ends_at is None or (
                now - earlier.ends_at <= LONG_WINDOW and now - problem.first <= DAY
            ):
                return problem
        for problem in filled.get(alert.symptom, ()):
            if problem.header.scope <= labels:
                return problem
        return None

    def _place(self, cluster: Cluster, ids: Iterator[str], vanished: set[str], update: Update) -> None:
        alerts = sorted((item for item in cluster.items if isinstance(item, Alert)), key=lambda a: a.order)
        problems = [item for item in cluster.items if isinstance(item, OpenProblem)]
        if not problems and alerts[0].symptom == STOPPED:
            problems = self._left_waiting(alerts)
        if problems:
            problem, *others = sorted(problems, key=lambda each: (-len(each.series), each.header.order))
            for other in others:
                self._merge(problem, other, update)
        else:
            problem = self._open(next(ids), cluster.scope, update)
        if alerts:
            self._add(problem, alerts, cluster.scope, vanished, update)

    def _left_waiting(self, alerts: list[Alert]) -> list[OpenProblem]:
        """The problems of which nothing is left but that some of these series have stopped."""
        earlier = filter(None, (self._register.latest.get(alert.series) for alert in alerts))
        return [
            p for p in dict.fromkeys(map(self._register.of, earlier)) if p.header.awaited and not p.firing
        ]

    def _follow_into_silence(self, problem: OpenProblem, update: Update) -> None:
        """A problem whose series have stopped is not over, but part of the problem that this has opened."""
        silent = self._register.silent
        if not problem.firing and (stopped := silent.keys() & problem.header.awaited):
            self._merge(self._register.of(silent[min(stopped)]), problem, update)

    def _merge(self, problem: OpenProblem, other: OpenProblem, update: Update) -> None:
        for lesser, graver in [(problem, other), (other, problem)]:
            if lesser.header.derived != "critical" == graver.header.derived:
                update.escalated += [a.id for a in lesser.alerts if not a.ruled and a.ends_at is None]
        self._register.merge(problem, other)
        update.changed.pop(other, None)
        update.changed[problem] = None
        update.merged.append(other.id)

    def _open(self, id: str, scope: frozenset[Label], update: Update) -> OpenProblem:
        self._counts.problems += 1
        update.opened += 1
        return self._register.start(Header(id, self._counts.problems, scope, update.time))

    def _add(
        self,
        problem: OpenProblem,
        alerts: list[Alert],
        scope: frozenset[Label],
        vanished: set[str],
        update: Update,
    ) -> None:
        header, is_new = problem.header, not problem.alerts
        widened = not header.scope <= scope
        self._register.add(problem, alerts)
        header.scope, header.joined_at = header.scope & scope, update.time
        header.peak = max(header.peak, *(alert.peak for alert in alerts))
        for alert in alerts if header.related else ():  # or members would crowd out those that only moved
            header.related.pop(alert.series, None)
        header.vanished |= bool(vanished) and any(alert.series in vanished for alert in alerts)
        self._register.headers.dirty.add(problem.id)
        update.changed[problem] = None
        if (is_new or widened) and self.moves:
            self._relate(
                [problem],
                {k: m for k, m in self.moves.items() if m.is_real and problem.first - m.last <= WINDOW},
            )

    def _relate(self, problems: list[OpenProblem], moves: Mapping[str, _Move]) -> None:
        """A series is related if it is on the problem's host, or else in its scope, or else of its metric."""
        for key, move in sorted(moves.items()) if problems else ():
            if not any(key in p.header.related or len(p.header.related) < _MOST_RELATED for p in problems):
                continue
            metric, labels = described(*split_key(key))
            for problem in problems:
                header = problem.header
                host = host_of(header.scope)
                near = host in labels if host else header.scope <= labels
                if not header.scope:
                    near = any(metric == each for each, _ in problem.symptoms)
                if near and (key in header.related or len(header.related) < _MOST_RELATED):
                    header.related[key] = max(move.peak, header.related.get(key, 0.0))
                    self._register.headers.dirty.add(problem.id)


def _allows(matcher: Matcher, name: str) -> bool:
    return all(
        bool(test.fullmatch(name)) == wanted for label, test, wanted in matcher.tests if label == "__name__"
    )


def _cluster_of(problem: OpenProblem, fresh: bool) -> Cluster:
    """Stragglers do not keep a problem young, or it would take in a later cause that overlaps its scope."""
    scope = problem.header.scope
    last = (
        problem.last
        if host_of(scope) or problem.header.vanished
        else min(problem.last, problem.first + 2 * WINDOW)
    )
    return Cluster(problem, scope, problem.symptoms, problem.first, last, fresh)


def _has_grown(size: int, added: int) -> bool:
    """Whether to compare a problem with the others again. Past 128 alerts, it must grow by about 1%."""
    ignored = max(0, size.bit_length() - 7)
    return size >> ignored != (size - added) >> ignored


def _takes_more(problem: OpenProblem, now: int, step: int) -> bool:
    return now - problem.header.joined_at <= max(LONG_WINDOW, step) and now - problem.first <= max(
        DAY, 20 * step
    )
