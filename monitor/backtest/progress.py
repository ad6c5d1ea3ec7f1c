"""The progress bar. It shows only on a terminal, and leaves nothing behind."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from monitor.core.compiling import announce_compiling
from monitor.core.text import printable


class Bar:
    """Each source has an equal share of the bar."""

    def __init__(self, progress: Progress, sources: int) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=sources)

    def describe(self, text: str) -> None:
        self._progress.update(self._task, description=printable(text))

    def advance(self, share: float) -> None:
        self._progress.advance(self._task, share)

    def say(self, line: str) -> None:
        """Print a line on standard error, above the bar."""
        print(printable(line), file=sys.stderr)


@contextmanager
def progress_bar(sources: int) -> Iterator[Bar]:
    label = TextColumn("{task.description}", markup=False)
    with Progress(
        *(label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not sys.stderr.isatty(),
    ) as progress:
        bar = Bar(progress, sources)
        announce_compiling(bar.say)
        yield bar
