"""Series that are judged together: groups of different channels, and fleets of peers."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from monitor.config.types import Section
from monitor.core.conventions import signal_of
from monitor.core.matcher import Matcher


class Selection(Section, frozen=True, kw_only=True):
    """A group or fleet: what `match` selects, with one unit for each combination of the `by` labels."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    match: Matcher = Matcher("*")
    by: tuple[str, ...] = ()

    def labels_of(self, name: str, labels: Mapping[str, str]) -> dict[str, str] | None:
        """The labels of the unit that a series joins; None if it is not selected or lacks one of them.

        A derived signal joins only if `match` asks for one by name.
        """
        if signal_of(name)[1] and not any(":" in each.name for each in self.match.alternatives):
            return None
        if self.match.matches(name, labels) and all(label in labels for label in self.by):
            return {label: labels[label] for label in self.by}
        return None
