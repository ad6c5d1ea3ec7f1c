"""Verdicts on problems of several symptoms. No series alone can tell whether one has come again."""

from collections.abc import Iterable, Iterator
from functools import cache

import msgspec

from monitor.core.clock import SECOND, from_datetime
from monitor.core.conventions import AVERAGE
from monitor.core.events import Event
from monitor.core.feedback import Judged, Verdict
from monitor.core.series import split_key
from monitor.core.sightings import JUDGED, Sighting
from monitor.engine.feedback.guidance import Guidance, family_of
from monitor.engine.feedback.lessons import LARGER, LONGER


def recognised(events: Iterable[Event], guidance: Guidance) -> Iterator[Sighting]:
    """The alerts that have a symptom of such a problem, in its scope. The newest verdict decides."""

    @cache
    def by_direction(family: str, direction: str) -> list[Verdict]:
        return [each for each in reversed(guidance.on_family(family)) if each.direction == direction]

    @cache
    def pattern(problem: str) -> tuple[set[tuple[str, str]], int, bool, float]:
        parts = [each for each in guidance.verdicts.values() if each.problem == problem]
        series = [split_key(each.series) for each in parts]
        symptoms = {
            (n.removesuffix(AVERAGE), each.direction) for (n, _), each in zip(series, parts, strict=True)
        }
        scope = set.intersection(*(set(labels.items()) for _, labels in series))
        lasted = max(each.lasted_seconds or 0 for each in parts) * SECOND
        return scope, len(symptoms), any(each.part == "traffic" for each in parts), lasted

    for event in events:
        if event.status != "firing" or event.kind != "anomaly":
            continue
        alike = by_direction(family_of(event.series), Verdict.on(event, "wrong", event.at).direction)
        verdict = next((each for each in alike if each.series == event.series), alike[0] if alike else None)
        if verdict and verdict.part and verdict.problem:
            scope, symptoms, traffic, lasted = pattern(verdict.problem)
            if scope <= event.labels.items():
                largest = LARGER * abs(verdict.peak_deviation or 0)
                judged = Judged(verdict.problem, symptoms, traffic, largest, round(LONGER * lasted))
                yield from_datetime(event.at), JUDGED, event.series, msgspec.msgpack.encode(judged)
