"""What a series has been taught by verdicts, in the form that compiled code reads."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.records import Byte, Record, Single, dtype_of

LESSONS = 16
NEAR_MISSES = 12
NEAR = 0.45
"""Below this score a point is ordinary, and no `missed` verdict can refer to it."""
LARGER = 1.4
LONGER, LONGER_STEPS = 2.0, 5
"""An anomaly is like a wrong alert until it is that many times larger, or this much longer."""
SMALLER = 0.85
"""An anomaly is like a wanted one from this share of its size."""
FAINTER = 0.6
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


class Lesson(Record):
    verdict: Annotated[int, np.uint32]
    score: Single
    deviation: Single  # the value less the expected one, at its furthest
    lasted: Single
    kind: Byte
    open: bool  # its incident goes on, so the figures are not final


class NearMiss(Record):
    first: int
    last: int
    score: Single
    deviation: Single


class Feedback(Record):
    lessons: Annotated[Sequence[Lesson], LESSONS]  # the newest first
    shared: Annotated[Sequence[Lesson], 2]  # from its siblings: down and up
    near_misses: Annotated[Sequence[NearMiss], NEAR_MISSES]  # what a `missed` verdict can refer to
    latest: Byte  # of the near misses
    taught: bool  # it has been given the verdicts from before it began


LESSON = dtype_of(Lesson)


@kernel
def note_near_miss(feedback: Feedback, time: int, score: float, deviation: float, step: int) -> None:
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
def wanting(feedback: Feedback, score: float, deviation: float) -> int:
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
def holding(feedback: Feedback, peak: float, deviation: float, lasted: int, step: int) -> tuple[bool, int]:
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
def _as_brief(lesson: Lesson, lasted: int, step: int) -> bool:
    return lasted <= LONGER * lesson.lasted + LONGER_STEPS * step
