"""Situations that people on call meet, each with its right outcome, at default settings unless one is named.

A series may page while it learns its seasons, so most tests look only at what follows that.
"""

from monitor.core.clock import format_duration

_DURATIONS = ("step", "later_step", "period", "duration")


def pytest_make_parametrize_id(val, argname):
    return format_duration(val) if argname in _DURATIONS and isinstance(val, int) else None
