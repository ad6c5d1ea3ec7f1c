"""What a series has been taught by verdicts, in the form that compiled code reads."""

from enum import IntEnum
from typing import Any

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel

LESSONS = 16
NEAR_MISSES = 12
NEAR = 0.45
"""Below this score a point is ordinary, whatever anyone says."""
LARGER = 1.4
LONGER, LONGER_STEPS = 2.0, 5
"""An anomaly is like a wrong alert until it is that many times larger, or this much longer."""
SMALLER = 0.85
"""An anomaly is like a wanted one from this share of its size."""
FAINTER = 0.85
"""And from this share of a missed one's score, which is lower the second time."""
OVERRULED = 3.0
"""A wrong alert overrules an older `missed` verdict for departures up to this many times its size."""
HALF_LIFE, HALF_LIFE_STEPS = 3 * DAY, 500
"""A near miss gives way to one of half its score after both."""


class Kind(IntEnum):
    NONE = 0
    WRONG = 1
    USEFUL = 2
    MISSED = 3


LESSON = np.dtype(
    [
        ("verdict", np.uint32),
        ("score", np.float32),
        ("deviation", np.float32),  # the value less the expected one, at its furthest
        ("lasted", np.float32),
        ("kind", np.uint8),
        ("open", np.bool_),  # its incident goes on, so the figures are not final
    ],
    align=True,
)
NEAR_MISS = np.dtype(
    [("first", np.int64), ("last", np.int64), ("score", np.float32), ("deviation", np.float32)]
)
FEEDBACK = np.dtype(
    [
        ("lessons", LESSON, (LESSONS,)),  # the newest first
        ("shared", LESSON, (2,)),  # from its siblings: down and up
        ("near_misses", NEAR_MISS, (NEAR_MISSES,)),  # what a `missed` verdict can refer to
        ("latest", np.uint8),  # of the near misses
        ("taught", np.bool_),  # it has been given the verdicts from before it began
    ],
    align=True,
)


@kernel
def note_near_miss(feedback: Any, time: int, score: float, deviation: float, step: int) -> None:
    """Remember the strongest recent runs of points that did not page."""
    score, miss = min(score, 1.0), feedback.near_misses[feedback.latest]
    if time - miss.last > 3 * step or not miss.score:
        weakest, least = -1, score
        for place in range(NEAR_MISSES):
            other = feedback.near_misses[place]
            weight = other.score * 0.5 ** ((time - other.last) / max(HALF_LIFE, HALF_LIFE_STEPS * step))
            if not other.score or weight < least:
                weakest, least = place, weight if other.score else 0.0
        if weakest < 0:
            return
        feedback.latest, miss = weakest, feedback.near_misses[weakest]
        miss.first, miss.score, miss.deviation = time, 0.0, 0.0
    miss.last, miss.score = time, max(miss.score, score)
    if abs(deviation) > abs(miss.deviation):
        miss.deviation = deviation


@kernel
def wanting(feedback: Any, score: float, deviation: float) -> int:
    """The lesson by which a point with a score below 1 should page all the same, or -1."""
    for place in range(LESSONS):
        lesson = feedback.lessons[place]
        if lesson.kind == Kind.NONE:
            break
        share = deviation / lesson.deviation
        if lesson.kind == Kind.WRONG and 0 < share <= OVERRULED:
            break
        if lesson.kind == Kind.MISSED and share >= SMALLER and score >= FAINTER * lesson.score:
            return place
    return -1


@kernel
def holding(feedback: Any, peak: float, deviation: float, lasted: int, step: int) -> tuple[bool, int]:
    """Whether an anomaly with these figures so far is held back, and by which verdict.

    The newest lesson that it resembles decides. Siblings differ in scale, so theirs go by the score.
    """
    for place in range(LESSONS):
        lesson = feedback.lessons[place]
        share = deviation / lesson.deviation
        if lesson.kind == Kind.WRONG and 0 < share <= LARGER and _as_brief(lesson, lasted, step):
            return True, lesson.verdict
        if lesson.kind > Kind.WRONG and share >= SMALLER:
            return False, 0
    lesson = feedback.shared[int(deviation > 0)]
    alike = lesson.kind == Kind.WRONG and peak <= lesson.score and _as_brief(lesson, lasted, step)
    return alike, lesson.verdict


@kernel
def _as_brief(lesson: Any, lasted: int, step: int) -> bool:
    return lasted <= LONGER * lesson.lasted + LONGER_STEPS * step
