"""Opening whatever the user gave to replay."""

from dataclasses import dataclass, replace
from pathlib import Path

from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.sources.columns import Reading, read_series
from monitor.sources.files import name_of, read_bytes, stem_of
from monitor.sources.recording import Recording


@dataclass(frozen=True, slots=True)
class Reader:
    settings: Settings
    format: str | None = None
    """`csv` or a message format. None goes by each file's name and first character."""
    reading: Reading = Reading()

    def read(self, path: Path) -> Recording:
        limits = self.settings.limits
        content = read_bytes(path, limits)
        categories = frozenset(name for rule in self.settings.rules for name in rule.categories or ())
        reading = replace(self.reading, labels=categories.union(self.reading.labels))
        recording = read_series(content, name_of(path), stem_of(path), reading, limits)
        if not len(recording.points):
            reasons = ", ".join(reason.replace("_", " ") for reason in recording.refused)
            raise MonitorError(f"{recording.source} has no usable points" + (reasons and f" ({reasons})"))
        return recording
