"""Background threads that cannot die unnoticed."""

import logging
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

_RESTARTS = 3
_HEALTHY_SECONDS = 60
_PAUSE_SECONDS = 0.2


def supervise(name: str, work: Callable[[], object]) -> threading.Thread:
    """Run `work` on a new thread, and call it again if it raises.

    If it keeps failing, the exception reaches `threading.excepthook`, on which the daemon exits.
    """

    def run() -> object:
        failures = 0
        while True:
            began = time.monotonic()
            try:
                return work()
            except Exception:
                failures = failures + 1 if time.monotonic() - began < _HEALTHY_SECONDS else 1
                if failures > _RESTARTS:
                    raise
                log.exception("a thread failed and starts again; please report this", extra={"task": name})
                time.sleep(_PAUSE_SECONDS)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
