"""Matchers that select nothing, and what may have been meant."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches

from monitor.config.settings import Settings
from monitor.core.delivery import Silence
from monitor.core.events import PIPELINE
from monitor.core.matcher import Matcher
from monitor.core.text import clip

Series = tuple[str, Mapping[str, str]]

_MOST_COMPARED = 20_000


def unmatched(
    settings: Settings, series: Sequence[Series], silences: Iterable[Silence] = ()
) -> Iterator[tuple[str, str]]:
    """Each rule, group, fleet, route and silence that selects none of the series, and a sentence about it."""
    joint = [("group", each) for each in settings.groups] + [("fleet", each) for each in settings.fleets]
    known = with_units(settings, series)
    matchers = [(getattr(rule, "place", f"rule {n}"), rule.match) for n, rule in enumerate(settings.rules, 1)]
    matchers += [(f"{kind} {each.name}", each.match) for kind, each in joint]
    for receiver in settings.alerts.all_receivers():
        matchers.append((f"receiver {receiver.label}", receiver.match))
        matchers += [(f"receiver {receiver.label}'s exclude", matcher) for matcher in receiver.exclude]
    matchers += [(f"silence {silence.id}", Matcher(silence.matcher)) for silence in silences]
    for subject, matcher in matchers:
        for alternative in matcher.alternatives:
            if complaint := selects_nothing(alternative, known):
                yield subject, complaint


def with_units(settings: Settings, series: Sequence[Series]) -> list[Series]:
    """With the groups and fleets that they make, whose alerts have names of their own."""
    found = (
        (each.name, each.labels_of(*one)) for each in (*settings.groups, *settings.fleets) for one in series
    )
    return [*series, *((name, labels) for name, labels in found if labels is not None)]


def selects_nothing(matcher: Matcher, series: Sequence[Series]) -> str | None:
    """None if it selects one of the series, or the monitor's own alerts."""
    if any(matcher.matches(*one) for one in series) or matcher.name == PIPELINE or "cause" in matcher.labels:
        return None
    return f"{matcher} matches no series{_nearest(matcher, series)}"


def _nearest(matcher: Matcher, series: Sequence[Series]) -> str:
    """Narrows the series test by test, and looks among those left for what the failing test is closest to."""
    for label, pattern, wanted in matcher.tests:
        values = [name if label == "__name__" else labels.get(label, "") for name, labels in series]
        passing = {value for value in set(values) if bool(pattern.fullmatch(value)) == wanted}
        if passing:
            series = [one for one, value in zip(series, values, strict=True) if value in passing]
        elif not wanted:
            return ""
        elif label == "__name__":
            close = _closest(matcher.name or pattern.pattern, set(values))
            return f"; did you mean {close}?" if close else ""
        elif not any(values):
            close = _closest(label, {name for _, labels in series for name in labels})
            return f"; none has the label {label}" + (f", did you mean {close}?" if close else "")
        else:
            close = _closest(pattern.pattern.replace("\\", ""), set(values) - {""})
            return f'; did you mean {label}="{close}"?' if close else ""
    return ""


def _closest(written: str, choices: set[str]) -> str | None:
    """A wildcard is compared with as much of each name as stands before it."""
    stem, wildcard, _ = written.lower().partition("*")
    length = len(stem) if wildcard and stem else None
    by_form = {choice.lower()[:length]: choice for choice in sorted(choices, reverse=True)[:_MOST_COMPARED]}
    close = get_close_matches(stem or written.lower().strip("*"), by_form, 1, 0.5)
    return clip(by_form[close[0]], 200) if close else None
