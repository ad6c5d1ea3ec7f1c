"""A shop's raw metrics, with no rule to say what they mean."""

from itertools import pairwise

import numpy as np

from monitor.core.clock import MINUTE, parse_time

MINUTES, OUTAGE, SLOW_RELEASE = 600, 430, 500
_DEPLOYS = (0, 40, 80, 250, SLOW_RELEASE, MINUTES)
_BOUNDS = (0.1, 0.25, 1.0, np.inf)


def shop(start):
    """Each is a name, labels, times and values. Deploys replace the `task`s.

    Every request fails for nine minutes from `OUTAGE`, and the last release is four times slower.
    """
    random, series = np.random.default_rng(3), []
    for release, (born, died) in enumerate(pairwise(_DEPLOYS)):
        minutes = np.arange(born, died)
        for replica in "ab":
            calls = random.poisson(600, len(minutes))
            failed = random.binomial(calls, np.where((minutes >= OUTAGE) & (minutes < OUTAGE + 9), 1, 0.01))
            mean = 0.1 * (4 if born == SLOW_RELEASE else 1) * random.normal(1, 0.03, len(minutes))
            counted = [
                ("orders_api_requests_total", {"status": "200"}, calls - failed),
                ("orders_api_requests_total", {"status": "503"}, failed),
                ("orders_api_seconds_count", {}, calls),
                ("orders_api_seconds_sum", {}, calls * mean),
            ]
            for bound in _BOUNDS:
                le = "+Inf" if bound == np.inf else str(bound)
                counted.append(
                    ("orders_api_seconds_bucket", {"le": le}, np.rint(calls * -np.expm1(-bound / mean)))
                )
            own = {"job": "shop", "task": f"{release}{replica}"}
            series += [
                (n, own | more, start + minutes * MINUTE, np.cumsum(v).round(3)) for n, more, v in counted
            ]
    return series


def assert_harm_is_found(events, start):
    """In the service's own signals, within two minutes."""
    fired = {
        (e["series"], e["role"], (parse_time(e["at"]) - start) // MINUTE)
        for e in events
        if e["status"] == "firing"
    }
    for signal, role, begins in (
        ("requests:error_ratio", "errors", OUTAGE),
        ("seconds:mean", "latency", SLOW_RELEASE),
        ("seconds:p95", "latency", SLOW_RELEASE),
    ):
        assert fired & {(f'orders_api_{signal}{{job="shop"}}', role, begins + late) for late in range(3)}, (
            signal
        )
