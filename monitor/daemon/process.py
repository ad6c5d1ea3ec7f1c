"""The daemon as a process: its signals, and a bound on how long it takes to stop."""

import ctypes
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from monitor.config.settings import Settings
from monitor.core.clock import SECOND, steady_clock
from monitor.core.errors import MonitorError
from monitor.daemon.daemon import Daemon

log = logging.getLogger(__name__)

_STALL = 15 * SECOND
_GIVE_UP_SECONDS = 60
_COLLECT_AFTER = 100_000
"""Allocations. Each message makes several objects, and none is part of a cycle."""
_SWITCH_SECONDS = 0.0005
"""The loop gives up the GIL at every kernel call, and waits this long for it if another thread is busy."""
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Before any thread starts. With glibc, each would keep the memory of its largest scrape."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def serve(
    daemon: Daemon, load: Callable[[], Settings] | None = None, hung_up: Callable[[], bool] = bool
) -> None:
    """Run on the main thread until SIGTERM or Ctrl-C. SIGHUP adopts the settings that `load` gives.

    `hung_up` says whether one came before this call.
    """

    def stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends it at once
        threading.Thread(target=_see_out, args=(daemon,), name="stop", daemon=True).start()

    def give_up(failure: threading.ExceptHookArgs) -> None:
        """To live on without a thread would look healthy, and send nothing."""
        dead.append(failure.thread.name if failure.thread else "")
        log.error(
            "a thread has died; please report this", exc_info=failure.exc_value, extra={"task": dead[-1]}
        )
        daemon.stop()
        last_resort = threading.Timer(_GIVE_UP_SECONDS, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()

    dead: list[str] = []
    threading.excepthook = give_up
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    if load:
        signal.signal(signal.SIGHUP, lambda *_: daemon.reload(load))
        if hung_up():
            daemon.reload(load)
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER)
    sys.setswitchinterval(_SWITCH_SECONDS)
    daemon.run()
    if dead:
        raise MonitorError(f"stopped, because the thread {dead[0]} died; start the monitor again")


def _see_out(daemon: Daemon) -> None:
    """Each shard would wait out a dead broker in turn. Leaving is as safe as any crash."""
    asked = steady_clock()
    log.info("stopping")
    daemon.stop()
    while steady_clock() - max(asked, daemon.replica.beat) < _STALL or not daemon.store.trouble:
        time.sleep(1)
    log.error("stopped without the last snapshots", extra={"cause": daemon.store.trouble})
    os._exit(1)
