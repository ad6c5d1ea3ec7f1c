"""Selectors in the style of PromQL: `http_*{service="api", code=~"5.."}`."""

import fnmatch
import re
from collections.abc import Mapping, Sequence

from monitor.core.series import split_key

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_SELECTOR = re.compile(r"([^{}]*)(?:\{(.*)\})?", re.DOTALL)
_TERM = re.compile(
    rf"""\s*({_QUOTED}|[^\s=!,"']+)\s*(=~|!~|!=|=)\s*({_QUOTED}|[^\s,"']*)\s*(?:,\s*|$)""", re.DOTALL
)


class Matcher:
    """A name, where `*` is a wildcard, and label tests. Either part may be left out.

    Patterns must match the whole value, a missing label counts as empty, and `__name__` is the name.
    """

    def __init__(self, text: str) -> None:
        selector = _SELECTOR.fullmatch(text.strip())
        if selector is None or not text.strip() or "=" in selector[1]:
            raise ValueError(f'{text!r} is not a matcher; write it like cpu{{host="a"}}')
        self.text = text.strip()
        self.name = selector[1].strip()
        """The part before the braces, as it was written."""
        self.tests: list[tuple[str, re.Pattern[str], bool]] = []
        """Each is a label, a pattern for its value, and whether that must match or must not."""
        if (name := self.name) not in ("", "*"):
            pattern = fnmatch.translate(name.replace("[", "[[]").replace("?", "[?]"))
            self.tests.append(("__name__", re.compile(pattern), True))
        terms, position = (selector[2] or "").strip(), 0
        while position < len(terms):
            term = _TERM.match(terms, position)
            if term is None:
                raise ValueError(f"cannot read {terms[position:]!r} in the matcher {text!r}")
            label, operator, value = _unquoted(term[1]), term[2], _unquoted(term[3])
            try:
                compiled = re.compile(value if "~" in operator else re.escape(value), re.DOTALL)
            except re.error as error:
                raise ValueError(f"bad pattern {value!r} in the matcher {text!r}: {error}") from None
            self.tests.append((label, compiled, operator[0] == "="))
            position = term.end()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        for label, pattern, wanted in self.tests:
            if bool(pattern.fullmatch(name if label == "__name__" else labels.get(label, ""))) != wanted:
                return False
        return True

    def allows_name(self, name: str) -> bool:
        """For a matcher with no alternatives: whether it could match a series of this name."""
        tests = (test for test in self.tests if test[0] == "__name__")
        return all(bool(pattern.fullmatch(name)) == wanted for _, pattern, wanted in tests)

    @property
    def alternatives(self) -> Sequence["Matcher"]:
        return [self]

    @property
    def labels(self) -> set[str]:
        """The labels that it tests."""
        return {label for each in self.alternatives for label, _, _ in each.tests} - {"__name__"}

    @property
    def needed_labels(self) -> set[str]:
        """Labels that every series that matches has."""
        needs = (
            {label for label, pattern, wanted in each.tests if bool(pattern.fullmatch("")) != wanted}
            for each in self.alternatives
        )
        return set.intersection(*needs) - {"__name__"}

    def matches_key(self, key: str) -> bool:
        return self.matches(*split_key(key))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Matcher({self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matcher) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)


class AnyOf(Matcher):
    """A list of matchers in the configuration. It selects what any of them does."""

    def __init__(self, texts: Sequence[str]) -> None:
        if not texts:
            raise ValueError("a list of matchers must not be empty")
        self._matchers = [Matcher(text) for text in texts]
        self.name, self.text = "", " or ".join(map(str, self._matchers))

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(matcher.matches(name, labels) for matcher in self._matchers)

    @property
    def alternatives(self) -> Sequence[Matcher]:
        return self._matchers


class Except(Matcher):
    """What one matcher selects and none of some others does."""

    def __init__(self, matcher: Matcher, others: Sequence[Matcher]) -> None:
        self._matcher, self._others = matcher, others
        self.name, self.text = "", " unless ".join(map(str, [matcher, *others]))

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return self._matcher.matches(name, labels) and not any(m.matches(name, labels) for m in self._others)

    @property
    def alternatives(self) -> Sequence[Matcher]:
        return self._matcher.alternatives


def _unquoted(text: str) -> str:
    return re.sub(r"""\\([\\"'])""", r"\1", text[1:-1]) if text[:1] in ("'", '"') else text
