"""Harm and evidence in the words of a service's users."""

from collections.abc import Mapping
from datetime import UTC

from monitor.config.policies import Policies
from monitor.core.clock import DAY, to_datetime
from monitor.core.conventions import SECONDS, signal_of
from monitor.core.problems import Suspect
from monitor.core.series import split_key
from monitor.core.text import clip, figures
from monitor.problems.evidence import STOPPED
from monitor.problems.harm import GRAVE, HURTS
from monitor.problems.labels import HOSTS, PATH, SERVICES, Census, host_of, labels_of, written
from monitor.problems.records import Alert

NAME_LENGTH = 120
_REQUESTS = ("payments", "orders", "queries", "calls", "messages", "jobs", "logins", "transactions")


def place(labels: Mapping[str, str]) -> str:
    """`checkout on web-3, method=card`. A `job` may stand for many services, so others go first."""
    services = sorted((name == "job", value) for name, value in labels.items() if name in SERVICES)
    host = host_of(labels.items())
    service, member = services[0][1] if services else "", host[1] if host else ""
    things = member if member.startswith(service) else " on ".join(filter(None, (service, member)))
    named = {name for name, value in labels.items() if name in HOSTS or name == "job" or value == service}
    rest = [f"{k}={v}" if k != "__name__" else v for k, v in labels.items() if k not in named]
    return clip(", ".join(filter(None, [things, *rest])), 2 * NAME_LENGTH)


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
            return f"{clip(thing, NAME_LENGTH)}{f' on {rest}' * bool(rest)} is down"
        return f"{place(where)} is down"
    family = clip(signal_of(name)[0], NAME_LENGTH)
    if "__name__" in where:
        return f"{family} everywhere: {words}" if labels and several else f"{place(where)}: {words}"
    if any(name in SERVICES for name in where):
        return f"{place(where)}: {words}"
    return f"{family} {'on' if host_of(where.items()) else 'with'} {place(where)}: {words}"


def other_day(alike: list[Alert], ago: int, census: Census, policies: Policies) -> tuple[str, Suspect]:
    """The headline and the suspect of series that follow the course of the day so many days ago."""
    lead = max(alike, key=lambda alert: (alert.course.role == "traffic", -alert.order))
    zone, metric = policies.of(*split_key(lead.series)).timezone or UTC, clip(lead.symptom[0], NAME_LENGTH)
    day = f"{to_datetime(lead.course.last - ago * DAY).astimezone(zone):%A}"
    label = census.narrowest(frozenset.intersection(*(labels_of(alert.series) for alert in alike)))
    is_part = census.count(label) < len(census) and label[0] != PATH
    is_most = 2 * sum(a.symptom == lead.symptom for a in alike) >= census.count(label, lead.symptom[0])
    where = clip(f"with {written(label)}", NAME_LENGTH) if is_part else "everywhere" if is_most else "in part"
    why = f"Perhaps a holiday: for hours, {len(alike):,} series have run as they did last {day}."
    title = f"{'traffic' if lead.course.role == 'traffic' else metric} is like a {day}'s {where}"
    return title, Suspect(dict([label if is_part else ("__name__", lead.symptom[0])]), why)


def why(alert: Alert, alike: int, possible: int, lost: float, reasons: list[str]) -> str:
    metric, course = clip(alert.symptom[0], NAME_LENGTH), alert.course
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
