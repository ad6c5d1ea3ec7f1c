"""The contract between the engine and each kind of unit."""

from collections.abc import Collection, Sequence
from typing import Protocol

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.events import Resolution
from monitor.core.scores import Result
from monitor.engine.feedback.guidance import Guidance
from monitor.engine.runtime.table import Table


class Pool(Protocol):
    """All units of one kind: single series, groups, categories or fleets.

    A unit's id is its kind, a colon and a series key, such as `series:cpu{host="a"}`. Its results
    depend on its own points and on the clock alone. Points that a unit has already seen change
    nothing, so a log can be read again from any earlier position.
    """

    kind: str
    guidance: Guidance

    def units_of(self, key: str) -> list[str]:
        """The units of this kind that a series feeds. A function of the key and the settings."""

    def process(self, batch: Batch) -> Result:
        """Score the points that feed this pool's units, then apply the batch's clock."""

    def units(self) -> Collection[str]: ...

    def dump(self, unit: str) -> bytes:
        """The unit's whole state, free of pickle."""

    def load(self, unit: str, state: bytes) -> None:
        """The inverse of `dump`. Raises ValueError for state that it cannot read."""

    def drop(self, unit: str, resolution: Resolution | None) -> Result:
        """Forget a unit. With a resolution, its open incidents are resolved so."""

    def reconfigure(self, settings: Settings) -> Result:
        """Adopt new rules and keep the models."""

    def tables(self) -> Sequence[Table]:
        """Those that hold its units' records."""
