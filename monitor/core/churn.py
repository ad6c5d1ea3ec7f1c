"""Telling a short-lived label, such as a pod's name, by how its values come and go."""

from collections.abc import Iterable, Mapping

from monitor.core.clock import MINUTE

HANDOVER = 15 * MINUTE
"""A value replaces another if it first appears within this of the other's last point."""
_FEWEST = 2

Life = tuple[Mapping[str, str], int, int, bool]
"""A series' labels, its first and its last time, and whether it has stopped."""


def short_lived(lives: Iterable[Life], began: int) -> set[str]:
    """The labels of which new values have replaced at least two, and half as many as are in use.

    The series are of one kind, and have been watched since `began`.
    """
    values: dict[str, dict[str, tuple[int, int, bool]]] = {}
    for labels, first, last, stopped in lives:
        for label, value in labels.items():
            known = values.setdefault(label, {}).get(value, (first, last, stopped))
            values[label][value] = min(known[0], first), max(known[1], last), known[2] and stopped
    return {
        label
        for label, spans in values.items()
        if _replaced(list(spans.values()), began) >= max(_FEWEST, sum(not s[2] for s in spans.values()) / 2)
    }


def _replaced(spans: list[tuple[int, int, bool]], began: int) -> int:
    births = sorted((first, number) for number, (first, _, _) in enumerate(spans) if first > began)
    replaced = place = 0
    for death, number in sorted((last, number) for number, (_, last, stopped) in enumerate(spans) if stopped):
        while place < len(births) and (births[place][0] < death - HANDOVER or births[place][1] == number):
            place += 1
        if place < len(births) and births[place][0] <= death + HANDOVER:
            replaced, place = replaced + 1, place + 1
    return replaced
