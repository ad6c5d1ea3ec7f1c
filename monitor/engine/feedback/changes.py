"""What a change marker means for an incident that begins after it."""

import numpy as np

from monitor.config.rules import Policy
from monitor.core.clock import DAY, MINUTE, from_datetime, in_words
from monitor.core.feedback import ChangeMarker
from monitor.engine.feedback.guidance import Guidance
from monitor.engine.runtime.schedule import period_at

REACH, REACH_STEPS = 30 * MINUTE, 3
"""An incident follows a change if it begins within the longer of these."""
_LONGEST_WINDOW = 7 * DAY


def change_behind(
    guidance: Guidance, key: str, policy: Policy, incident: np.void, step: int
) -> ChangeMarker | None:
    """The change that an incident followed. Time inside a calendar window does not count."""

    def reach_of(at: int) -> int:
        end = at
        while (period := period_at(policy, end)).muted and end < at + _LONGEST_WINDOW:
            end = period.until
        return end + max(REACH, REACH_STEPS * step)

    return guidance.change_before(key, int(incident["starts_at"]), reach_of)


def began_after(change: ChangeMarker, starts_at: int) -> str:
    waited = starts_at - from_datetime(change.at)
    when = f"{in_words(waited)} after" if waited >= MINUTE else "with"
    return f"It began {when}: {change.note.rstrip('.')}."
