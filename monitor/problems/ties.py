"""What an alert has that another may match: the ways in which one cause reaches several series."""

import re
from collections.abc import Iterator, Sequence
from math import inf, log2

from monitor.config.alerts import Dependency
from monitor.core.conventions import words_of
from monitor.core.events import Event
from monitor.problems.evidence import STOPPED, Tie
from monitor.problems.harm import GRAVE
from monitor.problems.labels import HOSTS, SERVICES, SITES, Census
from monitor.problems.records import Alert

DEPENDS = "depends "
_SPREADING, _STRONG, _GOOD, _FAIR, _SLIGHT = 30.0, 7.0, 5.0, 3.0, 2.0
"""The evidence that a tie gives. The first takes about 40 minutes to fade."""
_WORD = re.compile(r"[^\W\d_]{2}[^\W_]*")


def ties_of(
    alert: Alert, event: Event, past: str, depends: Sequence[Dependency], census: Census
) -> Iterator[Tie]:
    """`past` is the last problem that its series shared with others."""
    course, home, (metric, moved) = alert.course, alert.home, alert.symptom
    narrow = [label for label in event.labels.items() if 2 * census.count(label) <= len(census)]
    services = [label for label in event.labels.items() if label[0] in SERVICES]
    is_down = alert.symptom == STOPPED or (course.role == "health" and course.harm >= GRAVE)
    others = sorted(label for label in event.labels.items() if label != home and label[0] not in HOSTS)
    post, is_member = f"{metric} {others}", home[0] not in SERVICES

    # They have failed together before.
    if alert.judged:
        yield alert.judged.problem, 0, _STRONG
    if past:
        yield past, 0, _SLIGHT

    # One depends on the other: by the user's word, or because it names it, as `peer=db` does `service=db`.
    for number, edge in enumerate(depends):
        for side, matcher in ((-1, edge.match), (1, edge.on)):
            if matcher.matches(event.name, event.labels):
                yield f"{DEPENDS}{number}", side, _STRONG
    words = {word for name, value in narrow if name not in SITES for word in (value, *_WORD.findall(value))}
    yield from ((f"named {word}", -1, _STRONG) for word in words - {home[1]} if _WORD.match(word))
    yield f"named {home[1].partition(':')[0]}", 1, _STRONG

    # Harm travels from a server to its callers, and from one host, site or slice to its like.
    if course.role in ("latency", "errors") and course.harm:
        yield course.role, -1 if course.waits else 1, _FAIR
        yield "outage", -1, _GOOD
        if is_member:
            yield post, 0, _SPREADING
    if is_down and metric and census.within(services, metric) <= 2:  # it has hardly a peer to stand in
        yield "outage", 1, _GOOD
    if is_down and home in narrow:
        yield f"down {home}", 0, inf

    # What one member loses, another gains.
    is_lost = is_down or (course.role == "traffic" and course.harm > 0)
    if is_lost or (moved == "up" and course.role in ("traffic", "resource")):
        pools = [str(label) for label in services if label in narrow]
        pools += [post] * (is_member and course.role == "traffic")
        yield from ((f"load {pool}", -1 if is_lost else 1, inf) for pool in pools)
    if home[0] in HOSTS and course.deviation:
        for size in (log2(abs(course.deviation)) - 0.5, log2(abs(course.deviation)) + 0.5):
            yield f"{round(size)} {post}", 1 if course.deviation > 0 else -1, _STRONG

    # Slices of one thing overlap each other, and its total.
    if is_member and home[0] not in HOSTS:
        thing = words_of(event.name)[1:].partition(" ")[0]
        yield from ((f"{thing} {label}", 0, _STRONG) for label in narrow)
        if narrow or not event.labels:
            yield thing, 1 if narrow else -1, _STRONG
        if narrow and course.harm:
            yield f"{thing} {course.role} {moved}", 0, _FAIR
