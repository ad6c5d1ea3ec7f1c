"""What the HTTP server has of the daemon. Every call comes from one of the server's threads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ParamSpec, Protocol, TypeVar

from monitor.config.settings import Settings
from monitor.core.scores import Description
from monitor.metrics.live import LiveState
from monitor.notify import Notifier
from monitor.web.recorder import Recorder

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Health:
    live: bool
    """False if only a restart would help."""
    ready: bool
    """True while current points are being scored."""
    detail: str = ""


class Everywhere(Protocol):
    def __call__(
        self, function: Callable[Arguments, Answer], /
    ) -> Callable[Arguments, tuple[list[Answer], bool]]:
        """Makes a function run on every replica. A call gives their answers, and whether all have come."""


@dataclass(slots=True)
class Backend:
    settings: Settings
    live: LiveState
    recorder: Recorder
    notifier: Notifier
    """The leader's, wherever that is."""
    health: Callable[[], Health]
    describe: Callable[[str], Description | None]
    everywhere: Everywhere
    routes: Mapping[str, Callable]
    """The API's requests that reach the models, by method and path."""

    @property
    def trial(self) -> bool:
        """No receiver is configured, so notifications are only recorded."""
        return not self.settings.alerts.all_receivers()
