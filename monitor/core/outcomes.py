"""How a request ended, from the labels that HTTP, gRPC, Envoy, Micrometer and OpenTelemetry give it."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache


class Outcome(IntEnum):
    UNKNOWN = 0  # a status, in a word that says neither
    SERVED = 1  # a client's own error too
    FAILED = 2


_LABEL = re.compile(
    r"(?:^|[._])(?:(?P<flag>success(?:ful)?|succeeded|ok)|(?P<fault>error|failed|exception)(?:[._]?type)?"
    r"|(?P<word>status|result|outcome)|(?:status|response|grpc|http|result|error)[._]?(?:code|class)(?:_class)?)$"
    r"|^(?:code|rcode|sc|state)$",
    re.IGNORECASE,
)
_GRPC_FAULTS = {2: "unknown", 4: "deadlineexceeded", 12: "unimplemented", 13: "internal", 14: "unavailable"}
_GRPC_FAULTS[15] = "dataloss"
"""The codes that OpenTelemetry counts as a server's errors."""
_FAILED = re.compile(
    r"5(?:\d\d|xx)|(?:statuscode|server|internal|internalserver|io|system)?err(?:or(?:s|ed)?)?|fail(?:ed|ures?)?"
    r"|servfail|ko|nok|timeout|timedout|exception|fatal|crashed|declined|rejected|refused|"
    + "|".join(_GRPC_FAULTS.values())
)
_SERVED = re.compile(
    r"[1-4](?:\d\d|xx)|(?:statuscode)?(?:ok|unset)|success(?:ful)?|succeeded|completed?|done|paid|approved"
    r"|accepted|delivered|sent|noerror|nxdomain|informational|redirection|clienterror|cancell?ed|notfound"
    r"|invalidargument|alreadyexists|permissiondenied|resourceexhausted|failedprecondition|aborted|outofrange"
    r"|unauthenticated"
)
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NO = ("none", "false", "0", "no", "nil", "null", "ok")


def outcome_of(labels: Mapping[str, str]) -> tuple[str, Outcome] | None:
    """The label that decides, and what it says. A status outranks the mere name of an exception."""
    read = ((label, _read(label, value)) for label, value in labels.items() if _kind(label))
    said = [(_kind(label) != "fault", outcome, label) for label, outcome in read if outcome is not None]
    if not said:
        return None
    _, outcome, label = max(said, key=lambda each: (each[1] is not Outcome.UNKNOWN, *each))
    return label, outcome


def status_labels(labels: Mapping[str, str]) -> set[str]:
    return {label for label, value in labels.items() if _kind(label) and _read(label, value) is not None}


@lru_cache(1 << 12)
def _kind(label: str) -> str | None:
    found = _LABEL.search(label)
    return (found.lastgroup or "code") if found else None


@lru_cache(1 << 12)
def _read(label: str, value: str) -> Outcome | None:
    kind, word = _kind(label), _NOT_ALPHANUMERIC.sub("", value).lower()
    if kind == "flag":
        return Outcome.FAILED if word in ("false", "0", "no") else Outcome.SERVED
    if kind == "fault":
        return Outcome.SERVED if word in _NO or _SERVED.fullmatch(word) else Outcome.FAILED
    if word.isdecimal() and len(word) < 3:
        if "rpc" in label.lower():
            return Outcome.FAILED if int(word) in _GRPC_FAULTS else Outcome.SERVED
        if label.endswith("class"):  # Envoy's first digit
            return Outcome.FAILED if word == "5" else Outcome.SERVED
    if _FAILED.fullmatch(word):  # Micrometer's `UNKNOWN` is a status that it could not read
        return Outcome.UNKNOWN if word == "unknown" and kind == "word" else Outcome.FAILED
    if _SERVED.fullmatch(word):
        return Outcome.SERVED
    plain = label.lower() not in ("code", "sc", "state") or word == "0"
    return Outcome.UNKNOWN if plain and word not in ("hit", "miss") else None
