"""A problem as people read it, with its harm and its evidence in the words of a service's users."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC
from operator import attrgetter

from monitor.config.policies import Policies
from monitor.core.clock import DAY, SECOND, to_datetime
from monitor.core.conventions import SECONDS, signal_of
from monitor.core.events import SEVERITIES, Resolution
from monitor.core.problems import MOST_LISTED, Hurt, Member, Problem, Share, Suspect
from monitor.core.series import split_key
from monitor.core.text import clip, figures
from monitor.problems.evidence import STOPPED
from monitor.problems.harm import GRAVE, HURTS
from monitor.problems.labels import (
    EVERYWHERE,
    HOSTS,
    PATH,
    SERVICES,
    Census,
    Label,
    host_of,
    is_thing,
    labels_of,
    written,
)
from monitor.problems.records import Alert, OpenProblem

_LEAD = 10 * SECOND
"""By this much a series must be ahead of the others to have moved first."""
_NAMED = 3
_SMALL = 500
_SEARCHED, _WEIGHED, _HURTS_LISTED = 1000, 200, 12
"""Of a larger problem only the first alerts are looked at, since this is worked out often."""
_WORST_FIRST: tuple[Resolution, ...] = ("data_stopped", "new_normal", "recovered")
_RANKS = {severity: rank for rank, severity in enumerate(SEVERITIES)}
_NAME_LENGTH = 120
_REQUESTS = ("payments", "orders", "queries", "calls", "messages", "jobs", "logins", "transactions")


def whole(problem: OpenProblem, census: Census) -> Problem:
    """`first` and `members` take a walk over all its alerts, which a large problem gets only now and then."""
    changes = 2 * len(problem.alerts) - problem.firing
    if len(problem.alerts) <= _SMALL or not problem.firing or changes > 1.25 * problem.walked[0]:
        since = min(map(attrgetter("moved_at"), problem.alerts))
        level = [alert for alert in problem.alerts if alert.moved_at < since + _LEAD]
        earliest = max((alert for alert in level if alert.moved_at == since), key=attrgetter("peak"))
        problem.walked = changes, _first_to_move(problem, earliest, level), _members(problem, earliest)
    metrics = {metric for metric, _ in problem.symptoms}
    metric = metrics.pop() if len(metrics) == 1 else ""
    scope = {name: value for name, value in sorted(problem.scope) if name != PATH}
    if metric and metric == split_key(problem.alerts[0].series)[0]:
        scope["__name__"] = metric
    over = not problem.firing and not problem.awaited
    related = heapq.nsmallest(MOST_LISTED, problem.related.items(), key=lambda item: (-item[1], item[0]))
    return Problem(
        id=problem.id,
        title=_title(problem, census),
        status="resolved" if over else "firing",
        severity=problem.severity,
        scope=scope,
        suspects=problem.suspects,
        hurt=_hurt(problem),
        share=_suspects_share(problem),
        starts_at=to_datetime(problem.first),
        ends_at=to_datetime(max(alert.ends_at or 0 for alert in problem.alerts)) if over else None,
        resolution=_resolution(problem) if over else None,
        size=len(problem.series),
        firing=problem.firing,
        peak_score=max(problem.peak, *(member.peak_score or 0.0 for member in problem.walked[2])) or None,
        first=problem.walked[1],
        members=problem.walked[2],
        related=[key for key, _ in related if key not in problem.series],
        slice=_slice(problem, metric, census),
        merged=list(problem.merged),
        notified=dict(problem.notified),
    )


def _members(problem: OpenProblem, earliest: Alert) -> list[Member]:
    gravest = heapq.nlargest(MOST_LISTED, problem.alerts, key=lambda a: (_RANKS[a.severity], a.peak))
    return [
        Member(
            id=alert.id,
            kind=alert.kind,
            series=alert.series,
            summary=alert.summary,
            starts_at=to_datetime(alert.starts_at),
            ends_at=None if alert.ends_at is None else to_datetime(alert.ends_at),
            peak_score=alert.peak or None,
        )
        for alert in [earliest, *(alert for alert in gravest if alert is not earliest)][:MOST_LISTED]
    ]


def _first_to_move(problem: OpenProblem, earliest: Alert, level: list[Alert]) -> str | None:
    """One series may stand for its metric, if that moved on several hosts before the other metrics did.

    `level` are the alerts that the earliest was not clearly ahead of.
    """
    one_metric = len(problem.symptoms) > 1 and all(alert.symptom == earliest.symptom for alert in level)
    if earliest.symptom == STOPPED or not (len(level) == 1 or one_metric):
        return None
    return earliest.series if len({alert.series for alert in level}) < len(problem.series) else None


def _resolution(problem: OpenProblem) -> Resolution:
    """The worst of how each series' last alert ended."""
    ends = {alert.series: alert.resolution for alert in sorted(problem.alerts, key=lambda a: a.ends_at or 0)}
    return next((each for each in _WORST_FIRST if each in ends.values()), "recovered")


def _title(problem: OpenProblem, census: Census) -> str:
    """Its harm if it does any, and otherwise what has moved. A host that is gone is the greater harm."""
    size = len(problem.series)
    gone = 2 * problem.symptoms.get(STOPPED, 0) >= size and problem.vanished
    if problem.headline and (not gone or problem.headline.endswith(" is down")):
        return problem.headline + f" ({size:,} series)" * (size > 1)
    title, first = _moved(problem, census), problem.suspects[0].labels if problem.suspects else {}
    is_narrower = "__name__" not in first and not problem.scope.issuperset(first.items())
    return f"{title}; suspect: {place(first)}" if is_narrower and len(problem.symptoms) > 1 else title


def _moved(problem: OpenProblem, census: Census) -> str:
    size, scope, symptoms = len(problem.series), problem.scope, problem.symptoms
    if size == 1:
        series, summary = problem.alerts[-1].series, problem.alerts[-1].summary
        return summary if series in summary else f"{clip(series, 300)}: {summary}"
    label, stopped = host_of(scope) or _label(scope, census), min(symptoms.get(STOPPED, 0), size)
    if 2 * stopped >= size:
        if label is not EVERYWHERE and stopped >= 0.8 * census.count(label):
            return f"{_name(written(label))} is down: {stopped:,} series stopped"
        return f"{_share(stopped, census.count(label))} series{_with(label)} stopped"
    if len(symptoms) == 1:
        ((metric, moved),) = symptoms
        label, host = _label(scope, census, metric), host_of(split_key(problem.alerts[0].series)[1].items())
        one_a_host = host is not None and host not in scope and census.count(host, metric) == 1
        things = f"{HOSTS[host[0]]}s" if host and one_a_host else "series"
        count = _share(size, census.count(label, metric))
        return f"{_name(metric)} {moved} on {count} {things}{_with(label)}"
    commonest = sorted(symptoms, key=lambda symptom: -symptoms[symptom])
    named = ", ".join(f"{_name(metric) or 'some'} {moved}" for metric, moved in commonest[:_NAMED])
    more = f" and {len(symptoms) - _NAMED:,} more" if len(symptoms) > _NAMED else ""
    return f"{_share(size, census.count(label))} series{_with(label)} are anomalous: {named}{more}"


def _label(scope: frozenset[Label], census: Census, metric: str = "") -> Label:
    """The one that says most of where a problem is. `env=prod` says nothing if everything has it."""
    label = census.narrowest(scope, metric)
    is_telling = is_thing(label[0]) or census.count(label, metric) < census.count(EVERYWHERE, metric)
    return label if is_telling else EVERYWHERE


def _slice(problem: OpenProblem, metric: str, census: Census) -> str | None:
    size, label = len(problem.series), census.narrowest(problem.scope, metric)
    inside = census.count(label, metric)
    terms = [f"metric={metric}"] * (inside < census.count(label))
    terms += [written(label)] * (inside < census.count(EVERYWHERE, metric))
    if not terms or inside < size:
        return None
    where = ", ".join(map(_name, terms))
    return f"{size} of {inside} series with {where}; 0 of {len(census) - inside} elsewhere"


def _share(count: int, possible: int) -> str:
    return f"{count:,} of {possible:,}" if possible >= count else f"{count:,}"


def _with(label: Label) -> str:
    return "" if label is EVERYWHERE else f" with {_name(written(label))}"


def _name(text: str) -> str:
    return clip(text, _NAME_LENGTH)


def _hurt(problem: OpenProblem) -> list[Hurt]:
    """The worst harm of each role in each place, the worst first."""
    harmful = [worst for alert in problem.alerts[:_SEARCHED] if (worst := alert.at_worst).course.harm]
    found: dict[tuple, Hurt] = {}
    for alert in heapq.nlargest(_WEIGHED, harmful, key=lambda alert: alert.course.harm):
        if words := harm(alert):
            name, labels = split_key(alert.series)
            is_home = alert.home[0] in HOSTS or alert.home[0] in SERVICES
            labels = dict([alert.home]) if is_home else labels or {"__name__": name}
            found.setdefault((*labels.items(), alert.course.role), Hurt(labels, alert.course.role, words))
    return list(found.values())[:_HURTS_LISTED]


def _suspects_share(problem: OpenProblem) -> Share | None:
    """Of the first suspect, in the metric that has moved most there. Only amounts can be added up."""
    if not (problem.suspects and 1 < len(problem.alerts) <= _WEIGHED):
        return None
    place = problem.suspects[0].labels.items()
    inside, total = defaultdict[tuple, float](float), defaultdict[tuple, float](float)
    for alert in problem.alerts:
        course, labels = alert.course, labels_of(alert.series)
        if course.role == "traffic" or (course.role == "errors" and course.unit in ("a second", "a point")):
            view = *alert.symptom, frozenset(dict(labels))  # a sum by other labels counts the same again
            total[view] += abs(course.excess)
            inside[view] += abs(course.excess) * labels.issuperset(place)
    if not any(inside.values()):
        return None
    view = max(inside, key=inside.__getitem__)
    is_alone = sum(alert.symptom == view[:2] for alert in problem.alerts) == 1
    return None if is_alone else Share(view[0], view[1], round(inside[view] / total[view], 3))


def place(labels: Mapping[str, str]) -> str:
    """`checkout on web-3, method=card`. A `job` may stand for many services, so others go first."""
    services = sorted((name == "job", value) for name, value in labels.items() if name in SERVICES)
    host = host_of(labels.items())
    service, member = services[0][1] if services else "", host[1] if host else ""
    things = member if member.startswith(service) else " on ".join(filter(None, (service, member)))
    named = {name for name, value in labels.items() if name in HOSTS or name == "job" or value == service}
    rest = [f"{k}={v}" if k != "__name__" else v for k, v in labels.items() if k not in named]
    return clip(", ".join(filter(None, [things, *rest])), 2 * _NAME_LENGTH)


def harm(alert: Alert) -> str:
    """Empty if it does none, or none that can be said more plainly than its own summary does."""
    course = alert.course
    value, expected = course.value, course.expected
    if course.harm < HURTS:
        return ""
    if course.role == "health":
        return "is down" if course.harm >= GRAVE else ""
    if course.role == "errors":
        share, usual = course.failing(value), course.failing(expected)
        if share is None or usual is None or (course.unit == "rate" and course.bad > 0):
            return ""
        return f"{_percent(share)} of {_things(alert)} fail, usually {_percent(usual)}"
    if course.role == "latency":
        times = f"{value / expected:,.{int(value < 10 * expected)}f} times as long as usual"
        took = f", {_time(value * SECONDS[course.unit])}" if course.unit in SECONDS else ""
        return f"{_things(alert)} take {times}{took}"
    lost = f"{_percent(min(1.0, 1 - value / expected))} below usual"
    return f"traffic is {lost}" if _things(alert) == "requests" else f"{_things(alert)} are {lost}"


def nearing(alert: Alert) -> str:
    """A forecast's own summary says how long was left when it was made."""
    when = to_datetime(alert.reaches_at or 0)
    return f"{clip(alert.series, 300)} will reach its limit at about {when:%H:%M} UTC"


def headline(alert: Alert, where: Mapping[str, str], several: bool) -> str:
    if not (words := harm(alert)):
        return ""
    name, labels = split_key(alert.series)
    if alert.course.role == "health":
        thing = signal_of(name)[0].removesuffix("_up")
        rest = place({k: v for k, v in where.items() if k not in SERVICES and k != "__name__"})
        if thing != signal_of(name)[0]:
            return f"{_name(thing)}{f' on {rest}' * bool(rest)} is down"
        return f"{place(where)} is down"
    family = _name(signal_of(name)[0])
    if "__name__" in where:
        return f"{family} everywhere: {words}" if labels and several else f"{place(where)}: {words}"
    if any(name in SERVICES for name in where):
        return f"{place(where)}: {words}"
    return f"{family} {'on' if host_of(where.items()) else 'with'} {place(where)}: {words}"


def other_day(alike: list[Alert], ago: int, census: Census, policies: Policies) -> tuple[str, Suspect]:
    """The headline and the suspect of series that follow the course of the day so many days ago."""
    lead = max(alike, key=lambda alert: (alert.course.role == "traffic", -alert.order))
    zone, metric = policies.of(*split_key(lead.series)).timezone or UTC, _name(lead.symptom[0])
    day = f"{to_datetime(lead.course.last - ago * DAY).astimezone(zone):%A}"
    label = census.narrowest(frozenset.intersection(*(labels_of(alert.series) for alert in alike)))
    is_part = census.count(label) < len(census) and label[0] != PATH
    is_most = 2 * sum(a.symptom == lead.symptom for a in alike) >= census.count(label, lead.symptom[0])
    where = _name(f"with {written(label)}") if is_part else "everywhere" if is_most else "in part"
    why = f"Perhaps a holiday: for hours, {len(alike):,} series have run as they did last {day}."
    title = f"{'traffic' if lead.course.role == 'traffic' else metric} is like a {day}'s {where}"
    return title, Suspect(dict([label if is_part else ("__name__", lead.symptom[0])]), why)


def why(alert: Alert, alike: int, possible: int, lost: float, reasons: list[str]) -> str:
    metric, course = _name(alert.symptom[0]), alert.course
    if alert.symptom == STOPPED:
        said = "Its data has stopped"
    elif alert.kind == "limit" or course.value == course.expected:
        said = f"{metric} is {alert.symptom[1]}"
    elif course.role != "health" and (words := harm(alert)):
        said = f"{words[0].upper()}{words[1:]}, by {metric}"
    else:
        said = "{} is {}, usually {}".format(metric, *figures(course.value, course.expected))
    if alike > 1:
        said += f", {'on' if alert.symptom == STOPPED else 'the worst of'} {alike:,} series"
        said += f" out of {possible:,} there" * (possible >= alike)
    if lost >= 10:
        said += f"; about {float(f'{lost:.2g}'):,.0f} more {_things(alert)} than usual have failed"
    return "; ".join([said, *reasons]) + "."


def _things(alert: Alert) -> str:
    name = alert.symptom[0].lower()
    return next((word for word in _REQUESTS if word in name), "queries" if "query" in name else "requests")


def _percent(share: float) -> str:
    rounded = round(100 * share) if share >= 0.095 else float(f"{100 * share:.1g}") * (share >= 1e-5)
    return f"{rounded:g}%"


def _time(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
