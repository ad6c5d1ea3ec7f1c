"""Reading a run's sources in turn, behind a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from monitor.core.compiling import announce_compiling
from monitor.core.errors import MonitorError
from monitor.core.text import printable
from monitor.files.recording import Recording


class Playlist:
    """A source that cannot be read is put in `faults`, and does not stop the others."""

    def __init__(self, sources: Sequence[Callable[[], Recording]], title: str) -> None:
        self._sources, self.title = sources, title
        self.faults: list[MonitorError] = []
        self.update: Callable[..., None] = lambda advance=0, description="": None
        """Changes the bar, which each source may `advance` by 1."""

    def show(self, stack: ExitStack) -> None:
        """On a terminal, show the bar until the stack is closed. It leaves nothing behind."""
        announce_compiling(say)
        if sys.stderr.isatty():
            from rich.console import Console  # slow to import
            from rich.progress import Progress, TextColumn

            columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
            console = Console(stderr=True)
            bar = Progress(
                *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
            )
            self.update = partial(stack.enter_context(bar).update, bar.add_task("", total=len(self._sources)))

    def __iter__(self) -> Iterator[Recording]:
        for source in self._sources:
            self.update(description="Reading")
            try:
                recording = source()
            except MonitorError as fault:
                self.faults.append(fault)
                self.update(advance=1)
                continue
            self.update(description=printable(recording.source))
            yield recording
            for note in recording.notes:
                say(f"{recording.source}: {note}")


def say(line: str) -> None:
    """Print a line on standard error, above the bar."""
    print(printable(line), file=sys.stderr)
