"""What one series would have alerted on under another rule, by running the engine on its history."""

import re

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.rules import Rule
from monitor.config.settings import Settings
from monitor.config.types import one_line, read_value
from monitor.core.batch import Batch
from monitor.core.clock import SECOND
from monitor.core.series import split_key
from monitor.engine.engine import Engine
from monitor.web import charts
from monitor.web.documents import Document

MOST_POINTS = 45_000
_DEVIATIONS = ("absolute", "relative")
_PLAIN = re.compile(r"[\w.:/-]+")
_MAGNITUDES = {"k": "e3", "M": "e6", "G": "e9", "T": "e12"}


def rule_for(key: str, tuning: Document, direction: str = "", hold: str = "", **numbers: str) -> Document:
    """As the configuration writes it, with only the typed settings that differ from the series' `tuning`."""
    given: Document = {name: _number(name, text) for name, text in numbers.items()}
    given |= {"direction": direction, "for": hold.strip()}
    changed = {name: value for name, value in given.items() if value not in ("", tuning[name])}
    if changed.keys() & _DEVIATIONS:
        changed["min_deviation"] = {name: changed.pop(name, tuning[name]) for name in _DEVIATIONS}
    return {"match": _matcher(key), **changed} if changed else {}


def what_if(
    settings: Settings, key: str, rule: Document, points: NDArray[np.void], counter: bool
) -> Document:
    """The alerts of a new engine on the points, under the present rules and with one more."""
    rules = (*settings.rules, msgspec.convert(rule, Rule, dec_hook=read_value)) if rule else ()
    batch = _batch(key, points, counter)
    before = _alerts(settings, batch)
    return {
        "rule": f"- {one_line(rule)}" if rule else None,
        "points": len(points),
        "stretches": [part["time"][[0, -1]].tolist() for part in charts.stretches(points)],
        "before": before,
        "after": _alerts(replace(settings, rules=rules), batch) if rule else before,
    }


def unrolled(points: NDArray[np.void], step: int) -> NDArray[np.void]:
    """The latest points, with those that lie between the two ends of each run of equal ones."""
    within = (np.diff(points["stretch"]) == 0) & (np.diff(points["value"]) == 0)
    counts = np.append(np.where(within, np.diff(points["time"]) / max(step, 1), 1).round().clip(1), 1)
    counts = counts[: len(points)].astype(np.intp)
    whole = np.repeat(points, counts)
    whole["time"] += (np.arange(len(whole)) - np.repeat(np.cumsum(counts) - counts, counts)) * step
    return whole[-MOST_POINTS:]


def _batch(key: str, points: NDArray[np.void], counter: bool) -> Batch:
    """Charts hold a counter's rates, and the engine takes its totals."""
    time, value = points["time"], points["value"]
    if counter and len(time) > 1:
        time = np.r_[2 * time[0] - time[1], time]
        value = np.r_[0, np.cumsum((value * np.diff(time) / SECOND).round(9))]
    return Batch.of([key] * len(time), time, value, counters=frozenset([key] * counter))


def _alerts(settings: Settings, batch: Batch) -> list[Document]:
    events = Engine(replace(settings, groups=(), fleets=())).process(batch).events
    latest = {event.id: event for event in events if event.kind == "anomaly"}.values()
    return [{"starts_at": e.starts_at, "ends_at": e.ends_at, "peak_score": e.peak_score} for e in latest]


def _number(name: str, text: str) -> float | str:
    """It may be written as the page writes numbers, such as `1,500` or `2G`."""
    text = re.sub(r",(?=\d{3}\b)", "", text.strip())
    try:
        number = float(text[:-1] + _MAGNITUDES.get(text[-1], text[-1])) if text else 0.0
    except ValueError:
        number = np.nan
    if not np.isfinite(number):
        raise msgspec.ValidationError(f"{name}: {text!r} is not a number")
    return number if text else ""


def _matcher(key: str) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'

    name, labels = split_key(key)
    name, labels = (name, labels) if _PLAIN.fullmatch(name) else ("", {"__name__": name, **labels})
    tests = [f"{k if _PLAIN.fullmatch(k) else quoted(k)}={quoted(v)}" for k, v in labels.items()]
    return f"{name}{{{', '.join(tests)}}}" if tests else name
