"""What a series means, as far as its name, its labels and its declared unit tell.

Ask `Settings.policies.meaning(name, labels)`, which lets presets and rules correct this.

Shaping derives a service's signals from raw series, and names each `<family>:<signal>`. The family is the
source's name without `_total`, `_count`, `_sum` or `_bucket`.

    :error_ratio     errors     the share of requests whose status says that they failed, from 0 to 1
    :failure_ratio   errors     the same, from an error counter beside its total
    :rate            traffic    requests a second
    :mean, :p95      latency    in the family's unit
    :avg             any        the mean over a service's pods, after the source's whole name
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from monitor.core.events import Role
from monitor.core.outcomes import Outcome, outcome_of

SIGNALS = ERROR_RATIO, FAILURE_RATIO, RATE, MEAN, TAIL, AVERAGE = (
    ":error_ratio", ":failure_ratio", ":rate", ":mean", ":p95", ":avg",
)  # fmt: skip
SECONDS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
"""How long each unit of time is."""
Side = Literal["low", "high"]


class Meaning(NamedTuple):
    role: Role = "other"
    why: str = "no convention matches its name"
    bad: Side | None = None
    """The way that does harm. For a flag, `low` says that 0 is the bad value."""
    down: bool = False
    """For `health`: at 0, the thing that it describes is down."""
    unit: str | None = None
    """A key of `SECONDS`, or `bytes`, `percent` or `ratio`."""
    evidence: bool = False
    """Whether a derived signal speaks for it, so that it only helps to explain that one."""

    @property
    def ratio(self) -> bool:
        """Whether it is a share from 0 to 1."""
        return self.unit == "ratio"


_UNITS = {
    "seconds": "seconds|secs?|s",
    "milliseconds": "milliseconds|millis|msecs?|ms",
    "microseconds": "microseconds|micros|usecs?|us",
    "nanoseconds": "nanoseconds|nanos|ns",
    "bytes": "bytes|by",
    "percent": "percent(?:age)?|pct",
    "ratio": "ratio|fraction|share",
}
_STATISTIC = r"(?: (?:total|sum|count|bucket|mean|avg|average|median|max|min|upper|p\d+(?: \d+)?))*$"
_UNIT = re.compile(f"(?<!per) (?:{'|'.join(f'(?P<{u}>{words})' for u, words in _UNITS.items())}){_STATISTIC}")

TIME = "(?:milli|micro|nano)?seconds|secs?|millis|msecs?|ms|usecs?|nanos"
SLOWNESS = (
    r"latenc(?:y|ies)|durations?|elapsed|rtt|ttfb|took"
    r"|(?:response|resp|request|req|rq|query|processing|handling|service|round trip|execution) times?"
)
FAILURES = r"errors?|errored|errs?|fail(?:s|ed|ures?)?|5xx|timeouts?|timed out|exceptions?"
REQUESTS = r"requests?|reqs?|rq|responses?|calls?|rpcs?|handled|invocations?|operations?|ops|attempts?"
_WORK = (
    rf"{REQUESTS}|quer(?:y|ies)|questions|commands?|transactions?|xact|txns?|messages?|msgs?"
    r"|[rqt]ps|throughput|(?<!of )orders?|payments?|checkouts?|purchases?|bookings?|sales"
    r"|logins?|signups?|visits?|page ?views?|traffic"
    r"|processed|served|(?:jobs?|tasks?|events?|records?) (?:completed|consumed|produced|received)"
)
_UPKEEP = (
    r"gc|scrapes?|exporter|collector|compactions?|snapshots?|checkpoints?|maintenance|reloads?|fsync"
    r"|flush(?:es)?|fork|gossip|metric handler|interval|cleanups?|wal|vacuum|rebalances?"
)
_LOAD = (
    r"active|in ?flight|in progress|concurrent|current|outstanding|pending|queued|waiting|backlog|lag"
    r"|depth|usage|utili[sz]ation|used|free|busy|idle|saturation|throttled|size"
)
_MACHINE = (
    r"cpu|load ?\d*|mem|memory|heap|rss|swap|disk(?:io)?|filesystem|fs|inodes?|io|net|network|netstat|bytes"
    r"|packets|queues?|pools?|threads?|goroutines?|connections?|conns?|clients|sessions|sockets?|fds|workers?"
    r"|buffers?|locks?|pressure|temp(?:erature)?|celsius"
)


class _Convention(NamedTuple):
    words: str
    """A pattern for whole words of the name."""
    meaning: Meaning
    """Its `why` takes the words that matched."""
    unless: str = "$^"


def _means(role: Role, kind: str, bad: Side | None = None, down: bool = False) -> Meaning:
    return Meaning(role, f"`{{}}` marks {kind}", bad, down)


_HISTOGRAM = rf"(?:{SLOWNESS}|{TIME}|time)"
_NOT_OF_REQUESTS = rf"active|(?<!request )(?:{_MACHINE})(?!.* (?:{_WORK}|jobs?|tasks?|http|grpc|api) )"
_UNWANTED = (
    r"slow|retr(?:y|ies|ied)|cancell?ed|aborted|rollbacks?|expired|invalid|miss(?:es|ed)?|duplicates?|skipped"
    r"|discarded|blocked|denied|limited"
)
"""Nothing is lost when there are fewer of these."""
_TABLE = [  # the first that matches decides
    _Convention(
        rf"(?:created|info|version|timestamp|uptime|(?:start|boot) time|limit|quota|timeout(?= (?:{TIME})))"
        rf"(?: (?:{TIME}|bytes))?$",
        _means("other", "a setting or a date"),
        unless="(?:orders|payments|bookings) created",
    ),
    _Convention(
        r"(?:up|probe success|(?<!un )healthy(?: hosts?(?: count)?)?|alive|reachable|online)$",
        _means("health", "something that is up or down", "low", down=True),
        unless=r"network|link|interface|port|(?:scaled?|warm|backed|catch|sign|look|clean|bytes|speed) up",
    ),
    _Convention(
        r"restarts?|restarted|oom|oomkilled|crash(?:es|ed|loop)?|panics?|deadlock(?:s|ed)?|unavailable"
        r"|un ?healthy|not ready|degraded|read ?only$|offline|under ?replicated|(?:is|nodes?|service) down$",
        _means("health", "a fault", "high"),
        unless="spec|max|policy|score|search",
    ),
    _Convention(
        r"(?:success|availability)(?: (?:ratio|rate|percent|pct))|availability$",
        _means("errors", "the share that succeeds", "low"),
    ),
    _Convention(
        r"(?:ready|ok|health|success(?:ful)?|(?:link|network|interface|port) up|has leader)$"
        r"|replicas (?:available|ready)|(?:available|ready) replicas|replicas$",
        _means("health", "a state that should hold", "low"),
        unless=rf"{_WORK}|spec|desired|m(?:in|ax)",
    ),
    _Convention(r"4xx|40\d|client errors?", _means("other", "a client's error")),
    _Convention(
        rf"{FAILURES}|50\d|rejected|refused|declined|dropped|drops?",
        _means("errors", "failures", "high"),
        unless=rf"{_HISTOGRAM}(?! count)",
    ),
    _Convention(_UPKEEP, _means("resource", "a program's own upkeep")),
    _Convention(
        rf"{_HISTOGRAM} (?:count|rate)$",
        _means("traffic", "the number of timed requests", "low"),
        unless=_NOT_OF_REQUESTS,
    ),
    _Convention(rf"(?:{TIME}|time|duration) total$", _means("resource", "time spent")),
    _Convention(
        rf"{SLOWNESS}|(?:{TIME}|time) (?:sum|bucket|mean|p\d+)|(?:{_WORK}|p\d+) (?:{TIME})"
        r"|(?:milliseconds|millis|ms)$",
        _means("latency", "how long requests take", "high"),
        unless=_NOT_OF_REQUESTS,
    ),
    _Convention(
        rf"{_LOAD}|bytes|cpu|mem|memory|queues?$|queue messages(?!.* total)", _means("resource", "load")
    ),
    _Convention(
        _WORK,
        _means("traffic", "work that is asked for", "low"),
        unless=rf"{_UNWANTED}|max|(?<!per )(?:{TIME})|(?:sum|mean|p\d+|ratio|percent)$",
    ),
    _Convention(_MACHINE, _means("resource", "something that can run short")),
]
_COMPILED = [(re.compile(f" ({c.words})(?= |$)"), re.compile(f" (?:{c.unless})(?= |$)"), c) for c in _TABLE]
_SIGNALS = {
    ERROR_RATIO: Meaning("errors", "it is the share of requests with a failing status", "high", unit="ratio"),
    FAILURE_RATIO: Meaning("errors", "it is an error counter's share of its total", "high", unit="ratio"),
    RATE: Meaning("traffic", "it is a service's requests a second", "low"),
    MEAN: Meaning("latency", "it is a service's mean time for a request", "high"),
    TAIL: Meaning("latency", "it is the time within which 95% of a service's requests end", "high"),
}
_ENDING = re.compile(r"(?:[._](?:total|sum|count|bucket|rate|mean|p\d+(?:_\d+)?))?$")
_STATES = re.compile(r"(?:^|[._])(?:state|status|phase|reason|health)$")
_BAD_STATE = re.compile(
    r"failed|degraded|faulted|unavail(?:able)?|unhealthy|critical|red|down|lost|oomkilled|\w+backoff",
    re.IGNORECASE,
)
"""Among flags of which one is 1 for each state, these stand for a fault."""
_BREAKS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_NAMES = 1 << 14


@lru_cache(_NAMES)
def words_of(name: str) -> str:
    """In lower case, each after a space, however the name parts them."""
    return "".join(f" {word.lower()}" for word in _BREAKS.split(name) if word)


def signal_of(name: str) -> tuple[str, str]:
    """A derived signal's family and suffix. Any other name has no suffix."""
    family, colon, suffix = name.rpartition(":")
    return (family, colon + suffix) if colon + suffix in SIGNALS and ":" not in family else (name, "")


@lru_cache(_NAMES)
def by_name(name: str, declared: str = "") -> Meaning:
    """`declared` is the source's word for its unit. It counts as if the name had it."""
    if declared:
        plain, (family, signal) = by_name(name), signal_of(name)
        told = by_name(_ENDING.sub(rf"_{declared}\g<0>", family, 1) + signal)
        why = plain.why if told.role == plain.role else f"its source declares the unit `{declared}`"
        return told._replace(why=why) if told.role != "other" else plain._replace(unit=told.unit)
    family, signal = signal_of(name)
    if signal == AVERAGE:
        return by_name(family)
    words = words_of(family)
    if signal:
        unit = _SIGNALS[signal].unit or (None if signal == RATE else by_name(family).unit)
        return _SIGNALS[signal]._replace(unit=unit)
    found = _UNIT.search(words)
    unit = found.lastgroup if found else None
    for pattern, unless, convention in _COMPILED:
        if (match := pattern.search(words)) and not unless.search(words):
            why = convention.meaning.why.format(match[1].replace(" ", "_"))
            return convention.meaning._replace(why=why, unit=unit)
    return Meaning(unit=unit)


@lru_cache(_NAMES)
def may_be_health(name: str) -> bool:
    return by_name(name).role == "health" or _STATES.search(name) is not None


def conventional(name: str, labels: Mapping[str, str], declared: str = "") -> Meaning:
    meaning = by_name(name, declared)
    if "quantile" in labels and meaning.role != "latency" == by_name(f"{name}_mean", declared).role:
        return Meaning("latency", "it is a quantile of a time", "high", unit=meaning.unit)
    if meaning.role == "traffic" and (status := outcome_of(labels)) and status[1] is Outcome.FAILED:
        return Meaning("errors", f"its label `{status[0]}` marks failures", "high")
    if _STATES.search(name):
        for label, value in labels.items():
            if (_STATES.search(label) or label in ("color", name)) and _BAD_STATE.fullmatch(value):
                return Meaning("health", f"its label `{label}` names a fault", "high")
    return meaning


Units = Mapping[str, str]
"""By a metric's name."""

_MOST = 2000
_UCUM = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds", "By": "bytes"}
_UCUM["%"] = "percent"
_COUNTED = re.compile(r"\{([a-z_]{1,30})\}")
_PART = re.compile(r"(?:_(?:total|count|sum|bucket|rate|mean|p\d+(?:_\d+)?))?(?::\w+)?$")


def declare(units: dict[str, str], name: str, unit: str) -> None:
    """Note a unit of OpenMetrics or of OpenTelemetry, unless the name already has it."""
    counted = _COUNTED.fullmatch(unit)
    word = counted[1] if counted else _UCUM.get(unit, unit if unit in _UCUM.values() else "")
    if word and word not in name and (name in units or len(units) < _MOST):
        units[name] = word


def unit_of(units: Units, name: str) -> str:
    """Of a metric, or of the one that a series is made from."""
    return units.get(name) or units.get(_PART.sub("", name, 1), "") if units else ""
