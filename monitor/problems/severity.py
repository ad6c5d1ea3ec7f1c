"""How grave a problem is: by its breadth, its size and how long it has lasted."""

from math import log2

from monitor.core.clock import HOUR, MINUTE
from monitor.core.events import SEVERITIES, Severity
from monitor.problems.grouping import STOPPED
from monitor.problems.records import Alert, OpenProblem

_LARGE = 3.0
"""A score of this size counts in full. Larger ones count more, up to three times."""
_MILD = 2.0
"""One or two series that never score this much are never critical."""
_OUTAGE = 30 * MINUTE
"""A problem is critical once its series have spent this long outside their bands, weighted by score."""
_BROAD = 50
"""This many series with a large departure are an outage at once."""
_LIMIT_NEAR = HOUR
_STOPPED_SIZE = 10.0


def expose(problem: OpenProblem, alert: Alert, time: int, score: float, abnormal: bool) -> bool:
    """Take in the next point of a firing series. True if it makes the problem graver."""
    header, since, alert.seen_at = problem.header, alert.seen_at, time
    if abnormal:
        header.abnormal_at, header.peak = max(header.abnormal_at, time), max(header.peak, score)
        if header.derived != "critical":
            alert.peak = max(alert.peak, score)
            header.exposure += 0 if alert.ruled else max(0, time - since) * min(score / _LARGE, 3.0)
    return abnormal


def is_outage(problem: OpenProblem, now: int) -> bool:
    header, series = problem.header, min(len(problem.series), problem.unruled)
    if header.vanished or (series >= _BROAD and header.peak >= _LARGE) or is_near_limit(problem, now):
        return True
    return header.exposure >= _OUTAGE and (series >= 3 or header.peak >= _MILD)


def is_near_limit(problem: OpenProblem, now: int) -> bool:
    return any(a.ends_at is None and (a.reaches_at or 0) - now <= _LIMIT_NEAR for a in problem.forecasts)


def severity_of(problem: OpenProblem) -> Severity:
    reached = problem.ruled | ({problem.header.derived} if problem.unruled else set())
    return max(reached, key=SEVERITIES.index)


def gravity(problem: OpenProblem) -> float:
    """Orders problems for a budget: by severity, then by breadth, size and duration. It never falls."""
    size = max(problem.header.peak, _STOPPED_SIZE if STOPPED in problem.symptoms else 1.0)
    lasted = max(0, problem.header.abnormal_at - problem.first)
    impact = log2(len(problem.series)) + log2(min(size, 1e6)) + log2(1 + lasted / (5 * MINUTE))
    return 100 * SEVERITIES.index(severity_of(problem)) + impact
