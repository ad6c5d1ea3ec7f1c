"""`monitor demo` in a child process."""

import sys

import httpx

from tests.support.ports import free_address
from tests.support.process import Server


class Demo(Server):
    """It counts as started once it has printed `until`: by default, once it is through its history."""

    def __init__(self, directory, *arguments, until="Live now", program=(sys.executable, "-m", "monitor")):
        super().__init__(directory)
        self.address = free_address()
        self._command = [*program, "demo", "--listen", self.address, *arguments]
        self._until = until
        self.environment = {"TMPDIR": str(self.directory)}  # so that killing it leaves nothing elsewhere

    def command(self):
        return self._command

    def ready(self):
        return self._until in self.log()

    def get(self, path):
        return httpx.get(f"http://{self.address}{path}", timeout=60, trust_env=False).raise_for_status()
