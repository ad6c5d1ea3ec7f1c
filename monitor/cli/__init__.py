"""The `monitor` command. A subcommand imports its work only when it is run."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from monitor.cli import check, demo, outliers, remote, replay, run
from monitor.core.errors import MonitorError

_COLLECT_AFTER = 500_000
"""Allocations. The libraries and each message make many objects, and hardly any garbage in cycles."""


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MonitorError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="anomaly-monitor")
def main() -> None:
    """Find anomalies in metrics on Kafka, and page only for those that matter."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and idle threads spin
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_COLLECT_AFTER)
    atexit.register(gc.freeze)  # spares a last search of every object


for _command in (
    run.run,
    demo.demo,
    replay.replay,
    replay.evaluate,
    outliers.outliers,
    check.check,
    run.state,
    run.forward,
    remote.silence,
    remote.relearn,
    remote.feedback,
    remote.change,
):
    main.add_command(_command)
