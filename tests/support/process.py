"""A server in a child process, which can be stopped, killed and started again."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.wait import wait_until

_LOG_TAIL = 4000


def program(*names):
    """The first of these programs that is on PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    raise FileNotFoundError(f"{names[0]} is not on PATH; `make system` installs it")


class Server:
    """Subclasses give `command` and `ready`. As a context manager it starts, and is killed on exit."""

    def __init__(self, directory):
        self.directory = Path(directory).absolute()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.process = None
        self.environment = {}
        """Variables that are laid over this process's own."""
        self._log = self.directory / f"{type(self).__name__.lower()}.log"

    def command(self):
        raise NotImplementedError

    def ready(self):
        raise NotImplementedError

    def log(self):
        """All that it has printed since it last started."""
        return self._log.read_text(encoding="utf-8", errors="replace")

    def start(self, timeout=180.0):
        command = [str(word) for word in self.command()]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | self.environment
            )
        try:
            wait_until(lambda: not self.running or self.ready(), timeout, what="it to be ready")
            if not self.running:
                raise ChildProcessError(f"it exited with status {self.process.returncode}")
        except BaseException as error:
            self.kill()
            error.add_note(f"{type(self).__name__} printed:\n{self.log()[-_LOG_TAIL:]}")
            raise
        return self

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def stop(self, timeout=60.0):
        """SIGTERM; returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(timeout)
        finally:
            self.kill()

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Stop cleanly, then start on the same ports and data."""
        self.stop()
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
