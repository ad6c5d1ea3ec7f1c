"""What one series' departure means for a service, point by point."""

import re
from math import inf, isfinite, log2, sqrt

import msgspec

from monitor.core.clock import DAY, HOUR, MINUTE, NEVER
from monitor.core.conventions import REQUESTS, SECONDS, Meaning, words_of
from monitor.core.events import Role
from monitor.core.sightings import Reading

HURTS, GRAVE = 0.3, 1.0
"""Harm is measured in units of what is grave. From the first of these on, users would notice."""
_FAILING = 0.05
"""The further share of requests that must fail."""
_MANY_TIMES = 25.0
"""The same for a count of failed requests whose total is unknown, taken to be usually at least 1."""
_OF_REQUESTS = re.compile(
    rf" (?:{REQUESTS}|http|grpc|api|5xx|payments?|orders?|checkouts?)\b|^ \w+( total)?$"
)
_SLOWER, _NOTICED, _FELT = 2.5, 0.001, 0.05
"""How many times as long requests must take, and the seconds that this must add to hurt and to be grave."""
_LOST, _LOST_ON_DAY_ONE, _ALL_LOST = 0.6, 0.9, 0.95
_MOST: dict[Role, float] = {"health": 10.0, "errors": 3.0, "latency": 2.0, "traffic": 1.5}
_AS_BAD = 0.6
_CONFIRMED = 4 * MINUTE
"""Grave harm must last this long, or up to `_MOST` times less as it is worse."""
_YOUNG, _TRUSTED = HOUR, 3 * HOUR
"""A younger series has no usual speed or traffic yet, and until the second its departures weigh less."""
_LARGEST, _A_SCORE, _BY_SCORE, _BETTER = 2.0, 0.1, 0.5, 0.25
"""A point weighs as many doublings or halvings as it is from the forecast, up to the first. A slight one
weighs the second for each unit of its score, up to the third. A change for the better weighs the last."""
_WAITS = re.compile(r" (?:client|upstream|outbound|outgoing|dependency)\b")
_RELAPSE_TIME, _RELAPSE_POINTS, _LEAP = 5 * MINUTE, 3, 3.0


class Course(msgspec.Struct, array_like=True, gc=False):
    """How an alert has gone so far."""

    role: Role = "other"
    bad: int = 0
    """1 if a rise does harm, and -1 if a fall does."""
    unit: str | None = None
    down: bool = False
    """At 0, the thing that it describes is down."""
    evidence: bool = False
    """It only helps to explain another series, and weighs nothing."""
    born: int = NEVER
    waits: bool = False
    """It is a caller's measure of what it calls."""
    excused: bool = False
    """By a verdict, so that for now it weighs nothing."""
    began: int = NEVER
    last: int = NEVER
    """The first point of its latest departure, and the last so far."""
    step: int = MINUTE
    weight: float = 0.0
    """Of that departure: about a minute for each minute at twice or half the forecast."""
    level: float | None = None
    """What the series has lately been, unless it then fell suddenly."""
    sudden: bool = False
    grave_points: int = 0
    exposure: float = 0.0
    """Both are of the grave points in a row."""
    harm: float = 0.0
    value: float = 0.0
    expected: float = 0.0
    like: int = 0
    """All four are of the worst point of that departure. The last is as in its reading."""
    deviation: float = 0.0
    excess: float = 0.0
    """The value less the expected one: at the latest point, and added up over the seconds."""
    earlier: "Course | None" = None
    """As it stood after the most harmful of the departures before its latest."""

    @classmethod
    def of(cls, name: str, meaning: Meaning, born: int) -> "Course":
        unit, words = meaning.unit, words_of(name)
        if meaning.role == "errors" and not unit:
            if meaning.bad == "low" or words.endswith(" rate"):
                unit = "rate"  # a share, if its values can be one
            elif _OF_REQUESTS.search(words):
                unit = "a second" if words.endswith((" total", " count")) else "a point"
        waits = meaning.role in ("latency", "errors") and bool(_WAITS.search(words))
        bad = {"high": 1, "low": -1, None: 0}[meaning.bad]
        return cls(meaning.role, bad, unit, meaning.down, meaning.evidence, born, waits)

    @property
    def is_grave(self) -> bool:
        """One point is enough only if it is as bad as can be, and itself spans the time."""
        alone = self.step >= _CONFIRMED and self.harm >= _MOST["health"] and self.role in ("health", "errors")
        return self.exposure >= _CONFIRMED and (self.grave_points > 1 or alone)

    @property
    def a_while(self) -> int:
        return max(_RELAPSE_TIME, _RELAPSE_POINTS * self.step)

    def relapses(self, time: int) -> bool:
        """Whether its departure was over by this time."""
        return self.last != NEVER and time - self.last > self.a_while

    def begins_again(self, time: int, deviation: float) -> bool:
        """Whether an abnormal point is a new departure: after a pause, or by a leap beyond a settled one."""
        is_leap = abs(deviation) > _LEAP * abs(self.value - self.expected) > 0
        return self.relapses(time) or (is_leap and time - self.began > self.a_while)

    def failing(self, value: float) -> float | None:
        """The share of requests that fail at a value, if that is what the series says."""
        whole = {"ratio": 1.0, "percent": 100.0}.get(self.unit or "")
        if self.unit == "rate" and 0 <= value <= 100:
            whole = 100.0 if self.bad < 0 and self.expected > 1.5 else 1.0 if value <= 1 else None
        if whole is None:
            return None
        return min(max(value / whole if self.bad > 0 else 1 - value / whole, 0.0), 1.0)

    def follow(self, time: int, reading: Reading, departed: bool) -> float:
        """Take in the next point, and give the weight that it adds."""
        score, value, expected, gap, before, like = reading
        if not (known := isfinite(value) and isfinite(expected)):
            value = expected = 0.0
        if is_first := departed and (self.last == NEVER or self.begins_again(time, value - expected)):
            if self.harm > (self.earlier.harm if self.earlier else 0.0):
                self.earlier = msgspec.structs.replace(self, earlier=None)
            self.began, self.weight, self.level = time, 0.0, before if isfinite(before) else expected
            self.harm, self.value, self.expected = 0.0, value, expected
        self.step, self.deviation = gap or self.step, value - expected
        # A detector soon gets used to an outage, and users do not.
        goes_on = score > 0 and (self.grave_points > 0 or self.sudden)
        harm = self._harm(time - self.born, value, expected) if known and (departed or goes_on) else 0.0
        if not departed:
            departed = harm >= max(HURTS if self.sudden else GRAVE, _AS_BAD * self.harm)
            harm, self.sudden = harm * departed, self.sudden and departed
        if not self.sudden and self.level is not None:
            self.level += (value - self.level) / 3
        if harm >= GRAVE:
            self.grave_points += 1
            self.exposure += min(harm, _MOST[self.role]) * self.step
        else:
            self.grave_points, self.exposure = 0, 0.0
        if not departed:
            return 0.0
        self.last, self.excess = time, self.excess + self.deviation * self.step / 1000
        if (harm, abs(self.deviation)) > (self.harm, abs(self.value - self.expected)):
            self.harm, self.value, self.like = harm, value, like
            self.expected = self.expected if self.role == "errors" else expected  # as before they began
        if self.evidence or self.excused:
            return 0.0
        minutes = self.step / MINUTE
        weight = max(min(doublings(value, expected), _LARGEST), min(_BY_SCORE, _A_SCORE * score))
        weight *= min(minutes, sqrt(minutes), 2.0)
        if harm >= HURTS:
            weight *= 2
        elif self.bad * self.deviation < 0 and self.role != "traffic":
            weight *= _BETTER
        else:
            weight *= min(1.0, (time - self.born) / _TRUSTED)
        weight = min(weight, 1.0) if is_first else weight  # any series has a wild point now and then
        self.weight += weight
        return weight

    def _harm(self, age: int, value: float, expected: float) -> float:
        self.sudden = False
        if self.evidence or self.bad * (value - expected) <= 0:
            return 0.0
        if self.role == "health":
            return _MOST["health"] if self.down and value <= 0 else HURTS
        if self.role == "errors":
            share, usual = self.failing(value), self.failing(expected)
            if share is not None and usual is not None:
                harm = (share - usual) / _FAILING
                return harm if share >= (2 if harm >= GRAVE else 3) * usual else 0.0
            one = {"a second": 1 / 60, "a point": 1.0, "rate": 1.0}.get(self.unit or "", inf)
            return max(value / max(expected, one) / _MANY_TIMES, HURTS * (value >= 3 * expected))
        if age < _YOUNG or expected <= 0:
            return 0.0
        if self.role == "latency":
            added = (value - expected) * SECONDS[self.unit] if self.unit in SECONDS else _FELT
            harm = (value / expected - 1) / (_SLOWER - 1)
            return harm if added >= _FELT else min(harm, HURTS * (added >= _NOTICED))
        if self.role == "traffic":
            return self._loss(age, value, expected)
        return 0.0

    def _loss(self, age: int, value: float, expected: float) -> float:
        """An outage makes traffic fall. On a day off it only fails to rise, which is grave if none comes."""
        usual = min(expected, self.level or 0.0)
        fallen, missing = 1 - value / usual if usual > 0 else 0.0, 1 - value / expected
        self.sudden = fallen >= _LOST / 2
        grave = fallen / (_LOST if age >= DAY else _LOST_ON_DAY_ONE)
        if missing >= _ALL_LOST and (grave >= GRAVE or age > 8 * DAY):
            return _MOST["traffic"]
        return max(grave, HURTS * (missing >= _LOST / 2))


def doublings(value: float, expected: float) -> float:
    """How far apart two numbers are, whatever their unit. From or to 0 is far."""
    if value == expected:
        return 0.0
    return min(abs(log2(abs(value)) - log2(abs(expected))), 7.0) if value * expected > 0 else 7.0
