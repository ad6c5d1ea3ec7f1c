"""From the engine's events and sightings to problems: the alerts that have one cause.

    events, sightings -> tracker -> stops -> alerts -> assign -> severity -> suspects -> story

All of it runs on event time and does no I/O, so the daemon and `replay` make the same problems.
"""

from monitor.problems.records import Update
from monitor.problems.tracker import Tracker

__all__ = ["Tracker", "Update"]
