"""Which of a service's signals a raw series feeds, from its key and its rules alone."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from monitor.config.rules import Policy
from monitor.core.conventions import (
    AVERAGE,
    ERROR_RATIO,
    FAILURE_RATIO,
    FAILURES,
    MEAN,
    RATE,
    REQUESTS,
    SLOWNESS,
    TAIL,
    TIME,
    by_name,
    signal_of,
    words_of,
)
from monitor.core.counters import named_counter
from monitor.core.events import Role
from monitor.core.outcomes import Outcome, outcome_of, status_labels
from monitor.core.series import series_key, split_key

TOP, BOTTOM = 1, 2
"""The sides of a ratio, as bits. Every other signal has only the first."""
SERVICE_LABELS = frozenset(
    {"job", "service", "service.name", "service_name", "app", "application", "app_kubernetes_io_name"}
)
"""They name a service, so they are never dropped. Routing depends on them: they are part of stored state."""

_REASONS = frozenset({"reason", "cause", "type", "kind", "err", "error", "code"})
_PART = re.compile(r"(.+?)(?:[._](total|count|sum|bucket|rate))?", re.DOTALL)
_SUCCESSES = "success(?:es|ful)?|succeeded|ok|2xx"
_SUCCEEDS, _FAILS = re.compile(f" (?:{_SUCCESSES})(?= |$)"), re.compile(f" (?:{FAILURES})(?= |$)")
_PARTS = "total|count|sum|bucket|rate"
_NOT_STEM = re.compile(f" (?:{SLOWNESS}|{FAILURES}|{_SUCCESSES}|{REQUESTS}|{TIME}|{_PARTS}|processed)(?= |$)")
_PLURAL = re.compile(r"(?<![sui])s$")
_PER_SECOND = re.compile(r" (?:rate|per sec(?:ond)?|[rqt]ps)$")
_SEMANTIC = re.compile(r" (?:http|rpc|db|messaging) (?:client|server|process) .*duration")
"""OpenTelemetry gives these `error.type` only when they fail."""
_EXTREME = re.compile(r"[01](?:\.0+)?|0\.999\d*|99\.9\d*|100")
"""Quantiles that one request can decide. The mean speaks for them, and for Micrometer's `_max`."""
_OF_DEPLOYMENT = re.compile(r"(.+)-[0-9a-z]{8,10}-[0-9a-z]{5}")
_PODS = ("pod", "pod_name", "kubernetes_pod_name", "k8s.pod.name", "k8s_pod_name")
_NAMES = 1 << 14


class Feed(NamedTuple):
    """One series' part in one signal."""

    sides: int
    output: str
    total: str = ""
    """Its name, if it counts all requests. Where two metrics do, a signal takes only the first."""
    gauges: bool = True
    """Whether it counts events even if it proves to be a gauge."""
    per_second: bool = False
    successes: bool = False
    """Whether it is a total that leaves the failures out."""


def feeds(
    name: str, labels: Mapping[str, str], policy: Policy, passing: Collection[str] = ()
) -> dict[str, Feed]:
    """By signal. `passing` are the labels that have been seen to be short-lived."""
    if not is_source(name, policy) or policy.is_categorical(dict(labels)):
        return {}
    family, part = _parts(name)
    role, status, words = _role(name, part, policy), outcome_of(labels), words_of(name)
    members = {*(policy.ephemeral_labels or ()), *passing} - SERVICE_LABELS
    may_count = role not in ("other", "resource", "health") or part == "total" or status
    if not may_count and members.isdisjoint(labels):
        return {}
    lasting = _without(labels, members)
    replicas = set() if SERVICE_LABELS.isdisjoint(labels) else {"instance"}  # copies of a job's one program
    service = _without(labels, members | status_labels(labels) | replicas)
    per_second = bool(_PER_SECOND.search(words))
    gauges = role != "other" or per_second
    made: dict[str, Feed] = {}

    def feed(signal: str, sides: int, kept: Mapping[str, str] = service, family: str = family) -> Feed:
        total = name if signal == RATE or sides & BOTTOM else ""
        return Feed(sides, series_key(family + signal, kept), total, gauges, per_second)

    if role == "latency" and part == "bucket":
        return {TAIL: feed(TAIL, BOTTOM)} if _is_number(labels.get("le", "")) else {}
    if role == "latency" and part == "sum":
        return {MEAN: feed(MEAN, TOP)}
    counts = role == "traffic" or (role == "other" and status and part not in ("sum", "bucket"))
    if counts and part == "count" and _role(f"{family}_sum", "sum", policy) == "latency":
        made[MEAN] = feed(MEAN, BOTTOM)
    if counts and (status or _SEMANTIC.match(words)):
        made[ERROR_RATIO] = feed(ERROR_RATIO, BOTTOM + TOP * bool(status and status[1] is Outcome.FAILED))
    requests = role == "traffic" or (counts and status and status[1] is not Outcome.UNKNOWN)
    if requests and (service != labels or ERROR_RATIO in made):
        made[RATE] = feed(RATE, TOP)._replace(gauges=per_second)
    fails = role == "errors" and _FAILS.search(words) and not (by_name(name).unit or part == "rate")
    total = role == "traffic" or (role == "other" and part == "total" and not by_name(name).unit)
    if (fails and not (status and status[1] is Outcome.SERVED)) or (total and not status):
        unexplained = {label: value for label, value in service.items() if label not in _REASONS}
        share = feed(FAILURE_RATIO, TOP if fails else BOTTOM, unexplained, stem_of(name))
        made[FAILURE_RATIO] = share._replace(successes=bool(_SUCCEEDS.search(words)))
    if lasting != labels and role != "health" and RATE not in made and part != "bucket":
        made[AVERAGE] = feed(AVERAGE, TOP, lasting, name)
    return made


def is_source(name: str, policy: Policy) -> bool:
    """What is muted or ignored feeds nothing, and nor do signals and recording rules."""
    return not (policy.mute or policy.ignore or ":" in name)


def is_evidence(name: str, labels: Mapping[str, str], policy: Policy) -> bool:
    """Whether signals say all that it could, so that it only helps to explain them."""
    can_be = _role(name, _parts(name)[1], policy) in ("latency", "traffic", "other")
    made = feeds(name, labels, policy) if can_be else {}
    if TAIL in made or (MEAN in made and made[MEAN].sides == TOP):
        return True
    if _EXTREME.fullmatch(labels.get("quantile", "")) or name.removesuffix(AVERAGE).endswith("_seconds_max"):
        return by_name(f"{name.removesuffix(AVERAGE)}_mean").role == "latency"
    counted = RATE in made and (made[RATE].per_second or named_counter(name))
    return counted and not ((status := outcome_of(labels)) and status[1] is Outcome.UNKNOWN)


def ruled_as(name: str) -> str:
    """A histogram feeds signals as its count's rules say, so that its buckets can be muted or ignored."""
    family, part = _parts(name)
    return f"{family}_count" if part in ("sum", "bucket") else name


def kin(name: str, labels: Mapping[str, str]) -> str:
    """One key for all series that could feed the same signal, and for that signal."""
    service = {label: labels[label] for label in SERVICE_LABELS.intersection(labels)}
    return series_key(stem_of(signal_of(name)[0]) + RATE, service)


def shaped_with(key: str) -> str:
    """The key that decides which shard makes a series."""
    if ":" in key and signal_of((parts := split_key(key))[0])[1]:
        return kin(*parts)
    return key


@lru_cache(_NAMES)
def stem_of(name: str) -> str:
    """What an error counter's name has in common with its total's."""
    words, stem = "", words_of(name)
    while stem != words:
        words, stem = stem, _PLURAL.sub("", re.sub("ies$", "y", _NOT_STEM.sub("", stem)))
    return stem.strip().replace(" ", "_") or "request"


@lru_cache(_NAMES)
def _parts(name: str) -> tuple[str, str | None]:
    found = _PART.fullmatch(name)
    return (found[1], found[2]) if found else (name, None)


def _role(name: str, part: str | None, policy: Policy) -> Role:
    """A histogram has one policy, whose role may be meant for its count or for its times."""
    if part == "count" and policy.role == "latency":
        return "traffic"
    if part in ("sum", "bucket") and policy.role == "traffic":
        return by_name(name).role
    return policy.role or by_name(name).role


def _without(labels: Mapping[str, str], dropped: Collection[str]) -> dict[str, str]:
    """Where only a pod's name tells which service it belongs to, that part of it is kept."""
    kept = {label: value for label, value in labels.items() if label not in dropped}
    for label in filter(labels.__contains__, _PODS):
        pod = _OF_DEPLOYMENT.fullmatch(labels[label]) if label in dropped else None
        if pod and pod[1] not in kept.values() and kept.keys() & SERVICE_LABELS <= {"job"}:
            kept.setdefault("workload", pod[1])
    return kept


def _is_number(text: str) -> bool:
    try:
        return float(text) >= 0
    except ValueError:
        return False
