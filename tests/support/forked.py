"""`monitor run` forked from a process that has its code loaded, which saves seconds at each start."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys

from tests.support.daemon import Monitor
from tests.support.wait import wait_until

_STARTS = 5
_SLOW_BROKER = re.compile(r"^Error: .*(does not answer|TimedOut|Timeout)", re.MULTILINE)
"""The tests give a broker only seconds to answer, which on a busy machine it may miss."""
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preload"])


class ForkedMonitor(Monitor):
    def start(self, timeout=180.0, prepare=None, may_die=False):
        """`prepare`, which must pickle, is called in the child before the command."""
        for _ in range(_STARTS):
            self._log.write_bytes(b"")
            self.process = _Child([str(word) for word in self.command()[3:]], self._log, prepare)
            wait_until(lambda: not self.running or self.ready(), timeout, 0.02, "it to start")
            if self.ready() or may_die or not _SLOW_BROKER.search(self.log()):
                break
        assert self.ready() or may_die, self.log()
        return self


class _Child:
    """As much of `subprocess.Popen` as servers use."""

    def __init__(self, arguments, log, prepare):
        self._process = _FORKS.Process(target=_main, args=(arguments, log, prepare), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("monitor run", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _main(arguments, log, prepare):
    from monitor.cli import main

    with open(log, "ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    if prepare:
        prepare()
    main(arguments, "monitor")


def die_writing(table, nth):
    """Have this process killed inside the transaction that makes its nth write to a table of the store."""
    import sqlite3

    connect, left = sqlite3.connect, [nth]

    def trace(statement):
        written = statement.startswith(("INSERT INTO " + table, "REPLACE INTO " + table))
        left[0] -= written
        if left[0] <= 0 and statement == "COMMIT":
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(trace)
        return db

    sqlite3.connect = traced
