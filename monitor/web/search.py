"""Finding series by a matcher, as rules have them, or by plain words.

Anyone may search, so patterns run under a deadline: a slow one would otherwise hold up scoring.
"""

import math
import re
import time
from collections.abc import Sequence
from typing import Annotated

import msgspec
import regex

from monitor.core.matcher import Matcher
from monitor.core.series import label_values

SearchText = Annotated[str, msgspec.Meta(max_length=4000)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
Limit = Annotated[int, msgspec.Meta(ge=0, le=1000)]
PAGE = 50

_SECONDS = 2.0
_MOST_REPEATS = 10_000
_COUNTED_REPEAT = re.compile(r"\{(\d+)")
_MATCHER = re.compile(r"\{\s*\}|\{[^{}]*[=~]|^[^\s*]*\*\S*$")
_VERBOSE = re.compile(r"\(\?[a-zA-Z]*x")
_LITERAL_START = re.compile(r"(?:\(\?s:)?((?:(?:[-\w/:@]|\\[-. ])(?![*?{]))*)")


class BadSearch(ValueError):
    pass


class Search:
    """Text with a test in braces, or one word with a `*`, is a matcher, as is any text if `strict`."""

    def __init__(self, text: str, strict: bool = False) -> None:
        self._tests, self._words = [], []
        if strict or _MATCHER.search(text.strip()):
            try:
                tests = Matcher(text).tests
                self._tests = [(label, _compiled(each.pattern), wanted) for label, each, wanted in tests]
            except (ValueError, regex.error) as error:
                raise BadSearch(str(error)) from None
            except (RecursionError, OverflowError):
                raise BadSearch("a pattern in the matcher is too large") from None
        else:
            self._words = sorted(set(_folded(text).split()), key=len, reverse=True)

    def find(self, keys: Sequence[str]) -> Sequence[int]:
        """The positions of the keys that match."""
        found: Sequence[int] = range(len(keys))
        if self._words:
            folded = list(map(_folded, keys))
            for word in self._words:
                found = [i for i in found if word in folded[i]]
        for _, pattern, wanted in self._tests:
            if wanted and (text := _needed_text(pattern.pattern)):  # far quicker to see than where it stands
                found = [i for i in found if text in keys[i]]
        deadline = time.monotonic() + _SECONDS
        for label, pattern, wanted in self._tests:
            values = label_values([keys[i] for i in found], label)
            passing = _passing(pattern, wanted, set(values), deadline)
            found = [i for i, value in zip(found, values, strict=True) if value in passing]
        return found

    def partial(self, keys: Sequence[str]) -> list[bool]:
        """Whether a word is only part of a name, label or value, as `web-1` is of `web-10`."""
        if not self._words:
            return [False] * len(keys)
        endings = ('="?'.join(map(re.escape, word.split("="))) + '(?:[{"=,: ]|$)' for word in self._words)
        test = re.compile("".join(f"(?=.*{ending})" for ending in endings), re.DOTALL).match
        return [test(key.lower()) is None for key in keys]


def _compiled(pattern: str) -> regex.Pattern[str]:
    """The library unrolls counted repeats when it compiles, which no deadline covers."""
    repeats = math.prod(max(1, int(count)) for count in _COUNTED_REPEAT.findall(pattern))
    if repeats > _MOST_REPEATS or _VERBOSE.search(pattern):
        raise ValueError(f"the pattern {pattern!r} is too costly to search with")
    return regex.compile(pattern, regex.DOTALL)


def _needed_text(pattern: str) -> str:
    """Text that every match of the pattern holds; perhaps none."""
    start = _LITERAL_START.match(pattern)
    uncertain = "|" in pattern or "(" in pattern.removeprefix("(?s:") or re.search(r"\)[*?{]", pattern)
    return "" if start is None or uncertain else start[1].replace("\\", "")


def _passing(pattern: regex.Pattern[str], wanted: bool, values: set[str], deadline: float) -> set[str]:
    match, now = pattern.fullmatch, time.monotonic
    try:
        matches = ((v, match(v, concurrent=False, timeout=max(0.0, deadline - now()))) for v in values)
        return {value for value, found in matches if bool(found) == wanted}
    except TimeoutError:
        raise BadSearch(f"the pattern {pattern.pattern!r} takes too long; write a simpler one") from None


def _folded(text: str) -> str:
    """Letter case and quotes do not count, so `host=a` finds `host="A"`."""
    return text.lower().replace('"', "").replace("\\", "")
